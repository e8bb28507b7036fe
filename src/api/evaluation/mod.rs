//! Defines the requests that grade streams, and the evaluations that are worked out from the grades.

mod figures;
mod requests;
mod sides;
mod task_grades;

pub(crate) use self::figures::{Difference, EvaluatedSide, Evaluation, Gains, SearchScores};
pub(crate) use self::requests::{
    EvaluateRequest, EvaluateResponse, GradeEstimate, GradeEstimateRequest, GradeRequest, ReplaceKeysRequest,
};
pub(crate) use self::sides::{Pool, Sides};
pub(crate) use self::task_grades::{Marks, TaskFacts, TaskGrades, TaskIdentity, WhyUngraded};
