-- `hone evolve` gives each task a plan of its own, and keeps a champion for each domain.

-- The task's plan, champion and opponent, as JSON. It is NULL in every other kind of stream.
ALTER TABLE tasks ADD COLUMN assignment TEXT;
CREATE INDEX assigned_tasks_by_hash ON tasks (hash) WHERE assignment IS NOT NULL;

-- While this is set, the task's first rollout has yet to decide whether the task is refined. Its budget may then grow.
ALTER TABLE tasks ADD COLUMN is_provisional INTEGER NOT NULL DEFAULT FALSE;

CREATE TRIGGER budget_is_settled_once BEFORE UPDATE OF is_provisional ON tasks
WHEN NEW.is_provisional AND OLD.served IS NOT NULL
BEGIN SELECT RAISE(ABORT, 'the budget of a task is frozen'); END;

CREATE TRIGGER done_only_with_settled_budget BEFORE UPDATE OF state ON tasks WHEN NEW.state = 'done' AND NEW.is_provisional
BEGIN SELECT RAISE(ABORT, 'the budget of this task is not settled'); END;

DROP TRIGGER budget_is_written_once;
-- REPLACE deletes without firing a trigger, so each insert also refuses a row that is there already.
CREATE TRIGGER budget_is_written_once BEFORE INSERT ON budgets
WHEN (SELECT served IS NOT NULL AND NOT is_provisional FROM tasks WHERE id = NEW.task)
  OR EXISTS (SELECT 1 FROM budgets WHERE task = NEW.task AND kind = NEW.kind)
BEGIN SELECT RAISE(ABORT, 'the budget of a task is frozen'); END;

DROP TRIGGER budgets_are_not_changed;
CREATE TRIGGER budgets_are_not_changed BEFORE UPDATE ON budgets
WHEN NOT (SELECT is_provisional FROM tasks WHERE id = OLD.task)
  OR (NEW.task, NEW.kind) <> (OLD.task, OLD.kind)
  OR NEW.allowed < OLD.allowed
BEGIN SELECT RAISE(ABORT, 'the budget of a task is frozen'); END;

DROP TRIGGER kinds_are_not_added;
INSERT INTO kinds VALUES ('challenger', 'rollout');
CREATE TRIGGER kinds_are_not_added BEFORE INSERT ON kinds BEGIN SELECT RAISE(ABORT, 'the kinds are fixed'); END;

-- A domain's champion, its running trial and its history, as JSON. Every stream of `hone evolve` goes on from this.
CREATE TABLE evolutions (
    domain TEXT PRIMARY KEY,
    state  TEXT NOT NULL
) STRICT;
