//! Takes one step of a harvest. The first step runs the tests at `HEAD`, and each later one examines a few commits.

use std::path::{Path, PathBuf};

use futures_util::future::join_all;
use tokio::task::block_in_place;

use super::candidate::{CommitCandidate, CommitChanges};
use super::commands::{HarvestCommands, TaskCommands};
use super::journal::{CommitState, HarvestJournal, LeftOutReason, VerifiedTests};
use super::prompt::{PromptMaterial, write_prompt};
use super::verify::verify;
use crate::api::harvest::{HarvestReport, HarvestRequest, HarvestedCommit};
use crate::environment::Environment;
use crate::error::{ErrorKind, Problem, Result, bail, ensure};
use crate::git::{CommitSummary, UserRepository};
use crate::harness::FrozenImport;
use crate::harvest::harvest_model::HarvestModel;
use crate::harvest::revision_tester::RevisionTester;
use crate::harvest::task_folder::{HarvestedEnvironment, HarvestedFields, HarvestedTask};
use crate::scheduler::Owner;
use crate::store::{Hash, Tree};
use crate::streams::ad_hoc::open_ad_hoc_session;
use crate::system::activity::{Activity, ActivityKind};
use crate::task::{CommitFix, HiddenTests};
use crate::text;

const DEFAULT_COMMITS: u32 = 200;
const MAX_SUBJECT_CHARS: usize = 72;

struct HarvestStep<'a> {
    tester: RevisionTester<'a>,
    model: HarvestModel<'a>,
    commands: &'a HarvestCommands,
    journal: HarvestJournal,
    /// The harness was imported from these files of the repository.
    imported_files: Tree,
    /// The tasks go into this folder, which is `OUT/DOMAIN`.
    domain_folder: PathBuf,
}

/// A commit that is about to be examined, with all that is needed of the repository.
struct LoadedCommit {
    candidate: CommitCandidate,
    changes: CommitChanges,
    to_try: Vec<(TaskCommands, Environment)>,
}

pub(crate) async fn harvest_commits(owner: &Owner, request: &HarvestRequest) -> Result<HarvestReport> {
    let project = &owner.reader.project;
    let repository = UserRepository::open(&project.root.join(&request.repository))?;
    let out = project.root.join(&request.out);
    check_can_harvest(&repository, &out)?;
    let session = open_ad_hoc_session(owner).await?;
    let settings = &session.live.settings;
    let commands = HarvestCommands::choose(request.test.as_deref(), &repository, project, &session)?;
    let model = HarvestModel::open(owner, &session.live, request.max_usd)?;
    let conditions = (&commands.at_head, &commands.configured, &model.model.name, &settings.sandbox, &settings.limits);
    let journal = HarvestJournal::at(&out, Hash::of_value(&conditions)?);
    let import = FrozenImport::find(&session.compiled.config.domain(&repository.name()).imports, &repository.root);
    let step = HarvestStep {
        tester: RevisionTester {
            repository: &repository.root,
            settings,
            environments: &session.environments,
            sandbox: &session.sandbox,
            store: &session.store,
        },
        model,
        commands: &commands,
        journal,
        imported_files: import.map(|import| session.store.get_tree(import.files)).transpose()?.unwrap_or_default(),
        domain_folder: out.join(repository.name()),
    };

    let head = repository.head()?;
    let count = request.commits.unwrap_or(DEFAULT_COMMITS) as usize;
    let commits = block_in_place(|| repository.recent_commits(count))?;
    let is_first_step = !step.journal.have_tests_passed_at(&head);
    let _activity = Activity::begin(ActivityKind::Harvest, step.describe_progress(&repository, &commits));
    if is_first_step {
        step.model.check_connection().await?;
        let environment = commands.environment_for(&commands.at_head);
        step.tester.check_tests_pass(&head, environment, &commands.at_head.test).await?;
    }
    let _lock = step.journal.lock()?;
    step.journal.record_tests_passed_at(&head)?;
    project.remember_repository(&repository.root)?;
    if request.retry {
        let gave_no_task = |commit: &&CommitSummary| matches!(step.state_of(commit), Some(CommitState::LeftOut { .. }));
        commits.iter().filter(gave_no_task).try_for_each(|commit| step.journal.forget(&commit.id))?;
    }

    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let batch_size = if is_first_step || request.retry { 0 } else { cores.min(settings.jobs.get()) };
    let batch = block_in_place(|| step.next_batch(&repository, &commits, batch_size))?;
    step.examine(&batch).await?;
    step.report(&repository, &commits)
}

fn check_can_harvest(repository: &UserRepository, out: &Path) -> Result<()> {
    if repository.is_shallow() {
        let what = format!("{} is a shallow clone, which lacks its history", repository.root.display());
        bail!(Problem::bad_input(what, "run `git fetch --unshallow` in it"));
    }
    let hint = "give --out a folder that is new, or that holds only tasks";
    ensure!(!out.exists() || out.is_dir(), Problem::bad_input(format!("{} is not a folder", out.display()), hint));
    let holds_repository = out.canonicalize().is_ok_and(|out| repository.root.starts_with(out));
    ensure!(!holds_repository, Problem::bad_input(format!("{} holds the repository itself", out.display()), hint));
    // Once committed, the tasks' keys would be among the files of every later task.
    let what = format!("{} lies in the repository, which a harvest never writes to", out.display());
    let hint = "give --out a folder outside it, or one that git ignores";
    let is_ignored = out
        .strip_prefix(&repository.root)
        .is_ok_and(|inside| !inside.starts_with(".git") && repository.is_ignored(&inside.join("task")));
    ensure!(is_ignored || !repository.holds(out), Problem::bad_input(what, hint));
    Ok(())
}

impl HarvestStep<'_> {
    /// Records each commit that can be left out without a test run, and returns the newest of the unfinished others.
    fn next_batch(
        &self,
        repository: &UserRepository,
        commits: &[CommitSummary],
        size: usize,
    ) -> Result<Vec<LoadedCommit>> {
        let mut batch = Vec::new();
        for commit in commits {
            if !matches!(self.journal.state_of(&commit.id), None | Some(CommitState::Verified(_))) {
                continue;
            }
            match CommitCandidate::of(repository, commit, &self.imported_files)? {
                Err(left_out) => self.journal.record(&commit.id, &left_out)?,
                Ok(candidate) if batch.len() < size => {
                    let changes = candidate.store_changes(repository, self.tester.store)?;
                    let mut to_try = Vec::new();
                    for commands in self.commands.to_try_at(&candidate.parent, repository)? {
                        let environment = self.commands.environment_for(&commands);
                        to_try.push((commands, environment));
                    }
                    batch.push(LoadedCommit { candidate, changes, to_try });
                }
                // The first step has sorted out the remaining commits already.
                Ok(_) if size > 0 => break,
                Ok(_) => {}
            }
        }
        Ok(batch)
    }

    /// The commits' tests run side by side. Their prompts are written in turn, so that a cap stops at a whole task.
    async fn examine(&self, batch: &[LoadedCommit]) -> Result<()> {
        let states = join_all(batch.iter().map(|commit| self.verify_once(commit))).await;
        for (LoadedCommit { candidate, changes, .. }, state) in batch.iter().zip(states) {
            if let CommitState::Verified(verified) = state? {
                let state = self.make_task(candidate, changes, *verified).await?;
                self.journal.record(&candidate.commit.id, &state)?;
            }
        }
        Ok(())
    }

    async fn verify_once(&self, commit: &LoadedCommit) -> Result<CommitState> {
        let LoadedCommit { candidate, changes, to_try } = commit;
        if let Some(state) = self.journal.state_of(&candidate.commit.id) {
            return Ok(state);
        }
        let state = verify(&self.tester, candidate, changes, to_try).await?;
        self.journal.record(&candidate.commit.id, &state)?;
        Ok(state)
    }

    async fn make_task(
        &self,
        candidate: &CommitCandidate,
        changes: &CommitChanges,
        verified: VerifiedTests,
    ) -> Result<CommitState> {
        let id = candidate.task_id();
        let folder = self.domain_folder.join(&id);
        // A harvest that was killed may have written the task, and not yet recorded it.
        if folder.exists() {
            return Ok(CommitState::Task { id });
        }
        let store = self.tester.store;
        let parent_files = &store.get_tree(block_in_place(|| self.tester.store_files(&candidate.parent))?)?;
        let mut secrets = self.tester.secrets_in(parent_files)?;
        secrets.add_env_files(&changes.fix.written, store)?;
        secrets.add_env_files(&changes.tests.written, store)?;
        let material =
            PromptMaterial { candidate, changes, parent_files, tests: &verified.tests, secrets: &secrets, store };
        let prompt = match write_prompt(&self.model, &material).await {
            Ok(Ok(prompt)) => prompt,
            Ok(Err(faults)) => return Ok(CommitState::left_out_because(LeftOutReason::NoPrompt, faults)),
            Err(error) if matches!(error.kind(), ErrorKind::Declined) => {
                return Ok(CommitState::left_out_because(LeftOutReason::Declined, format!("{error:#}")));
            }
            Err(error) => return Err(error),
        };

        let mut key_files = Tree::default();
        key_files.insert_under(HiddenTests::FOLDER, &changes.tests.written);
        key_files.insert_under(CommitFix::FOLDER, &changes.fix.written);
        let fix =
            CommitFix { commit: candidate.commit.id.clone(), removed: changes.fix.removed.iter().cloned().collect() };
        let fields = HarvestedFields {
            repository: self.tester.repository.into(),
            revision: candidate.parent.clone(),
            date: candidate.date(),
            environment: verified.commands.own_setup.map(|setup| HarvestedEnvironment { setup }),
            // A check that even the real fix fails would mislead the editors.
            check: verified.given_tests_pass.then_some(verified.commands.test),
            fix: Some(fix),
            tests: Some(verified.tests),
            ..HarvestedFields::default()
        };
        HarvestedTask { prompt, fields, key_files }.write(&folder, store)?;
        Ok(CommitState::Task { id })
    }

    fn describe_progress(&self, repository: &UserRepository, commits: &[CommitSummary]) -> String {
        let states: Vec<CommitState> = commits.iter().filter_map(|commit| self.state_of(commit)).collect();
        let tasks = states.iter().filter(|state| matches!(state, CommitState::Task { .. })).count();
        let examined = format!("{} of {}", states.len(), text::count(commits.len(), "commit"));
        format!("Harvesting {}: {examined} examined, and {} made", repository.name(), text::count(tasks, "task"))
    }

    fn report(&self, repository: &UserRepository, commits: &[CommitSummary]) -> Result<HarvestReport> {
        let commits: Vec<HarvestedCommit> = commits.iter().map(|commit| self.describe(commit)).collect();
        let mut warnings = Vec::new();
        let uncommitted = repository.uncommitted_files()?;
        if !uncommitted.is_empty() {
            let files = text::count(uncommitted.len(), "file");
            warnings.push(format!("the repository has uncommitted changes to {files}, which no task holds"));
        }
        Ok(HarvestReport {
            finished: commits.iter().all(|commit| commit.task.is_some() || commit.left_out.is_some()),
            domain: repository.name(),
            test: self.commands.at_head.test.clone(),
            setup: self.commands.at_head.own_setup.clone(),
            model: self.model.model.name.clone(),
            commits,
            bill: self.model.bill(),
            warnings,
        })
    }

    /// A task that the user has deleted is not made again unasked, since that is how a bad one is got rid of.
    fn state_of(&self, commit: &CommitSummary) -> Option<CommitState> {
        match self.journal.state_of(&commit.id)? {
            CommitState::Task { id } if !self.domain_folder.join(&id).exists() => {
                Some(CommitState::left_out(LeftOutReason::TaskDeleted))
            }
            state => Some(state),
        }
    }

    fn describe(&self, commit: &CommitSummary) -> HarvestedCommit {
        let subject = text::one_line(commit.message.lines().next().unwrap_or_default(), MAX_SUBJECT_CHARS);
        let unfinished =
            HarvestedCommit { commit: commit.id.clone(), subject, task: None, left_out: None, detail: None };
        match self.state_of(commit) {
            Some(CommitState::Task { id }) => HarvestedCommit { task: Some(id), ..unfinished },
            Some(CommitState::LeftOut { reason, detail }) => {
                HarvestedCommit { left_out: Some(reason.to_string()), detail, ..unfinished }
            }
            Some(CommitState::Verified(_)) | None => unfinished,
        }
    }
}
