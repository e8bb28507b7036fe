-- Money is in micro-dollars, and NULL where a model has no price. Times are Unix seconds.

CREATE TABLE streams (
    id            INTEGER PRIMARY KEY,
    goal          TEXT NOT NULL CHECK (goal IN ('refine', 'solve', 'grade')),
    k             INTEGER NOT NULL CHECK (k >= 1),
    recipe        TEXT NOT NULL,
    sandbox       TEXT NOT NULL,
    -- The folders that its tasks came from, as a JSON list. No sandbox may show them.
    sources       TEXT NOT NULL,
    out           TEXT NOT NULL,
    -- The CSV or xlsx file that its rows are handed back in.
    table_file    TEXT,
    -- The library branch that it reads and writes, and what that held when it began.
    branch        TEXT,
    library_start TEXT,
    entry_mark    INTEGER NOT NULL,
    same_base     INTEGER REFERENCES streams,
    max_usd       INTEGER CHECK (max_usd >= 0),
    max_tokens    INTEGER CHECK (max_tokens >= 0),
    state         TEXT NOT NULL DEFAULT 'running' CHECK (state IN ('running', 'paused', 'done', 'failed', 'cancelled')),
    -- Set as soon as a pause is decided. The state follows when the last unit has landed.
    paused_by     TEXT CHECK (paused_by IN ('user', 'outage', 'cap', 'daily_cap', 'interruption')),
    paused_at     INTEGER,
    cause         TEXT,
    hint          TEXT,
    collected     INTEGER NOT NULL DEFAULT FALSE,
    created_at    INTEGER NOT NULL DEFAULT (unixepoch()),
    ended_at      INTEGER
) STRICT;

CREATE TABLE tasks (
    id             INTEGER PRIMARY KEY,
    stream         INTEGER NOT NULL REFERENCES streams,
    domain         TEXT NOT NULL,
    name           TEXT NOT NULL,
    -- Its place among the stream's tasks of this domain, from 1.
    turn           INTEGER NOT NULL,
    hash           TEXT NOT NULL,
    key            TEXT,
    key_place      INTEGER,
    state          TEXT NOT NULL DEFAULT 'queued' CHECK (state IN ('queued', 'running', 'done', 'failed', 'cancelled')),
    cause          TEXT,
    library_commit TEXT,
    served         TEXT,
    notes          TEXT NOT NULL DEFAULT '',
    -- In a grade stream: the task that it grades, and the one that a judge compares that with.
    subject        INTEGER REFERENCES tasks,
    rival          INTEGER REFERENCES tasks,
    visible        TEXT NOT NULL,
    hidden         TEXT NOT NULL,
    -- Its row as it was written, if that is to be handed back. It may hold answers.
    written        TEXT,
    UNIQUE (stream, domain, name),
    UNIQUE (stream, domain, turn),
    UNIQUE (key, key_place)
) STRICT;
CREATE INDEX tasks_by_state ON tasks (stream, state);
CREATE INDEX tasks_by_subject ON tasks (subject) WHERE subject IS NOT NULL;

-- One unit of each kind for each number from 1 to k: four rollouts and three editing sessions.
CREATE TABLE kinds (
    kind  TEXT PRIMARY KEY,
    class TEXT NOT NULL
) STRICT;
INSERT INTO kinds VALUES
    ('base', 'rollout'), ('inv', 'rollout'), ('dom', 'rollout'), ('final', 'rollout'),
    ('propose-inv', 'session'), ('propose-dom', 'session'), ('compose', 'session'),
    ('select', 'selection'), ('reflect', 'reflection'), ('grade', 'grading');

-- How many units of each kind a task's plan calls for.
CREATE VIEW budget (task, kind, allowed) AS
SELECT tasks.id, kind,
       CASE WHEN 'grade' IN (goal, kind) THEN goal = kind
            WHEN goal = 'refine' AND class IN ('rollout', 'session') THEN k
            WHEN goal = 'refine' THEN 1
            WHEN kind = 'base' THEN k
            ELSE kind = 'select' AND k > 1 END
FROM tasks JOIN streams ON streams.id = tasks.stream CROSS JOIN kinds;

CREATE TABLE units (
    id          INTEGER PRIMARY KEY,
    task        INTEGER NOT NULL REFERENCES tasks,
    kind        TEXT NOT NULL REFERENCES kinds,
    number      INTEGER NOT NULL,
    reused      INTEGER NOT NULL DEFAULT FALSE,
    fell_back   INTEGER NOT NULL DEFAULT FALSE,
    -- Whether a tool showed it words of the task's hidden part.
    tainted     INTEGER NOT NULL DEFAULT FALSE,
    recorded_at INTEGER,
    stamp       TEXT,
    outcome     TEXT,
    UNIQUE (task, kind, number),
    CHECK ((outcome IS NULL) = (recorded_at IS NULL))
) STRICT;

CREATE TABLE attempts (
    id         INTEGER PRIMARY KEY,
    unit       INTEGER NOT NULL REFERENCES units,
    ending     TEXT CHECK (ending IN ('recorded', 'cut', 'outage', 'error')),
    cause      TEXT,
    -- NULL where the project's owner ran it.
    worker     TEXT,
    started_at INTEGER NOT NULL DEFAULT (unixepoch()),
    ended_at   INTEGER
) STRICT;
CREATE INDEX attempts_by_unit ON attempts (unit);
CREATE INDEX attempts_in_flight ON attempts (unit) WHERE ending IS NULL;

-- Those that the present owner hears from.
CREATE TABLE workers (
    name     TEXT PRIMARY KEY,
    jobs     INTEGER NOT NULL,
    models   TEXT NOT NULL,
    refusals TEXT NOT NULL
) STRICT;

-- What an attempt asked the gateway for, as HOST:PORT.
CREATE TABLE hosts (
    attempt INTEGER NOT NULL REFERENCES attempts,
    host    TEXT NOT NULL,
    reached INTEGER NOT NULL,
    PRIMARY KEY (attempt, host)
) STRICT;

-- `usd` and `tokens` start as the worst case, and stay so unless the request is settled.
CREATE TABLE requests (
    id           INTEGER PRIMARY KEY,
    stream       INTEGER REFERENCES streams,
    attempt      INTEGER REFERENCES attempts,
    model        TEXT NOT NULL,
    day          INTEGER NOT NULL,
    state        TEXT NOT NULL DEFAULT 'held' CHECK (state IN ('held', 'settled', 'uncertain')),
    usd          INTEGER CHECK (usd >= 0),
    tokens       INTEGER NOT NULL CHECK (tokens >= 0),
    input        INTEGER,
    cached_input INTEGER,
    cache_write  INTEGER,
    output       INTEGER
) STRICT;
CREATE INDEX requests_by_attempt ON requests (attempt);

-- An entry's name is recorded before git gets it, and its commit after.
CREATE TABLE entries (
    id        INTEGER PRIMARY KEY,
    task      INTEGER NOT NULL UNIQUE REFERENCES tasks,
    branch    TEXT NOT NULL,
    domain    TEXT NOT NULL,
    name      TEXT NOT NULL,
    commit_id TEXT,
    UNIQUE (branch, domain, name)
) STRICT;

-- A change to the user's own harness. It is marked as applied before any file is written.
CREATE TABLE promotions (
    id       INTEGER PRIMARY KEY,
    state    TEXT NOT NULL DEFAULT 'proposed' CHECK (state IN ('proposed', 'applied', 'undone')),
    -- Its place among those that were applied.
    turn     INTEGER UNIQUE,
    proposal TEXT NOT NULL
) STRICT;

CREATE TABLE events (
    id     INTEGER PRIMARY KEY,
    stream INTEGER NOT NULL REFERENCES streams,
    task   INTEGER REFERENCES tasks,
    unit   TEXT,
    kind   TEXT NOT NULL,
    text   TEXT NOT NULL,
    at     INTEGER NOT NULL DEFAULT (unixepoch())
) STRICT;
CREATE INDEX events_by_stream ON events (stream);

-- Running totals, so that a stream's standing costs as little to read with a million tasks as with one.
-- The triggers keep them. The views say what they must be, and the audit compares the two.

CREATE TABLE counts (
    stream INTEGER NOT NULL,
    what   TEXT NOT NULL,
    which  TEXT NOT NULL,
    many   INTEGER NOT NULL,
    PRIMARY KEY (stream, what, which)
) STRICT, WITHOUT ROWID;

CREATE VIEW true_counts (stream, what, which, many) AS
WITH recorded AS (SELECT * FROM tasks JOIN units ON task = tasks.id WHERE recorded_at IS NOT NULL)
SELECT stream, 'task', state, count(*) FROM tasks GROUP BY 1, 3
UNION ALL SELECT stream, 'unit', kind, count(*) FROM recorded GROUP BY 1, 3
UNION ALL SELECT stream, 'reused', kind, count(*) FROM recorded WHERE reused GROUP BY 1, 3
UNION ALL SELECT stream, 'fallback', kind, count(*) FROM recorded WHERE fell_back GROUP BY 1, 3
UNION ALL SELECT stream, 'attempt', ending, count(*) FROM tasks JOIN units ON task = tasks.id JOIN attempts ON unit = units.id
          WHERE ending IS NOT NULL GROUP BY 1, 3;

CREATE TRIGGER count_new_task AFTER INSERT ON tasks BEGIN
    INSERT INTO counts VALUES (NEW.stream, 'task', NEW.state, 1) ON CONFLICT DO UPDATE SET many = many + 1;
END;

CREATE TRIGGER count_task AFTER UPDATE OF state ON tasks BEGIN
    INSERT INTO counts VALUES (OLD.stream, 'task', OLD.state, -1), (NEW.stream, 'task', NEW.state, 1)
    ON CONFLICT DO UPDATE SET many = many + excluded.many;
END;

CREATE TRIGGER count_unit AFTER UPDATE OF recorded_at ON units WHEN NEW.recorded_at IS NOT NULL BEGIN
    INSERT INTO counts SELECT stream, column1, NEW.kind, 1
    FROM tasks, (VALUES ('unit', TRUE), ('reused', NEW.reused), ('fallback', NEW.fell_back)) WHERE id = NEW.task AND column2
    ON CONFLICT DO UPDATE SET many = many + 1;
END;

CREATE TRIGGER count_attempt AFTER UPDATE OF ending ON attempts WHEN OLD.ending IS NULL BEGIN
    INSERT INTO counts SELECT stream, 'attempt', NEW.ending, 1 FROM units JOIN tasks ON tasks.id = task WHERE units.id = NEW.unit
    ON CONFLICT DO UPDATE SET many = many + 1;
END;

-- Work outside a stream has the stream 0, and no kind.
CREATE TABLE bills (
    stream           INTEGER NOT NULL,
    day              INTEGER NOT NULL,
    kind             TEXT NOT NULL,
    model            TEXT NOT NULL,
    requests         INTEGER NOT NULL,
    usd              INTEGER NOT NULL,
    usd_uncertain    INTEGER NOT NULL,
    tokens           INTEGER NOT NULL,
    tokens_uncertain INTEGER NOT NULL,
    tokens_cached    INTEGER NOT NULL,
    tokens_unpriced  INTEGER NOT NULL,
    PRIMARY KEY (stream, day, kind, model)
) STRICT, WITHOUT ROWID;

-- Each request as a bill of its own.
CREATE VIEW charges AS
SELECT id, attempt, coalesce(stream, 0) stream, day,
       coalesce((SELECT kind FROM attempts JOIN units ON units.id = unit WHERE attempts.id = attempt), '') kind, model,
       1 requests, iif(state = 'settled', coalesce(usd, 0), 0) usd, iif(state = 'settled', 0, coalesce(usd, 0)) usd_uncertain,
       iif(state = 'settled', tokens, 0) tokens, iif(state = 'settled', 0, tokens) tokens_uncertain,
       coalesce(cached_input, 0) tokens_cached, iif(usd IS NULL, tokens, 0) tokens_unpriced
FROM requests;

CREATE VIEW true_bills AS
SELECT stream, day, kind, model, sum(requests), sum(usd), sum(usd_uncertain), sum(tokens), sum(tokens_uncertain),
       sum(tokens_cached), sum(tokens_unpriced)
FROM charges GROUP BY 1, 2, 3, 4;

CREATE TRIGGER bill_hold AFTER INSERT ON requests BEGIN
    INSERT INTO bills SELECT stream, day, kind, model, 1, 0, usd_uncertain, 0, tokens_uncertain, 0, tokens_unpriced
    FROM charges WHERE id = NEW.id
    ON CONFLICT DO UPDATE SET requests = requests + 1, usd_uncertain = usd_uncertain + excluded.usd_uncertain,
        tokens_uncertain = tokens_uncertain + excluded.tokens_uncertain, tokens_unpriced = tokens_unpriced + excluded.tokens_unpriced;
END;

CREATE TRIGGER bill_settlement AFTER UPDATE ON requests WHEN NEW.state = 'settled' BEGIN
    UPDATE bills SET usd = usd + coalesce(NEW.usd, 0), usd_uncertain = usd_uncertain - coalesce(OLD.usd, 0),
        tokens = tokens + NEW.tokens, tokens_uncertain = tokens_uncertain - OLD.tokens,
        tokens_cached = tokens_cached + coalesce(NEW.cached_input, 0),
        tokens_unpriced = tokens_unpriced + iif(NEW.usd IS NULL, NEW.tokens, 0) - iif(OLD.usd IS NULL, OLD.tokens, 0)
    WHERE (stream, day, kind, model) = (SELECT stream, day, kind, model FROM charges WHERE id = NEW.id);
END;

-- The identity. These are triggers, since CHECK sees one row and foreign keys can be switched off.
-- REPLACE deletes without firing a trigger, so each insert also refuses a row that is there already.

CREATE TRIGGER unit_within_budget BEFORE INSERT ON units
WHEN NOT EXISTS (SELECT 1 FROM budget WHERE task = NEW.task AND kind = NEW.kind AND NEW.number BETWEEN 1 AND allowed)
  OR EXISTS (SELECT 1 FROM units WHERE id = NEW.id OR (task = NEW.task AND kind = NEW.kind AND number = NEW.number))
BEGIN SELECT RAISE(ABORT, 'this unit is beyond the budget of its task'); END;

CREATE TRIGGER done_only_with_whole_budget BEFORE UPDATE OF state ON tasks
WHEN NEW.state = 'done' AND (SELECT count(*) FROM units WHERE task = NEW.id AND recorded_at IS NOT NULL)
                         <> (SELECT sum(allowed) FROM budget WHERE task = NEW.id)
BEGIN SELECT RAISE(ABORT, 'this task is short of its budget'); END;

CREATE TRIGGER task_starts_queued BEFORE INSERT ON tasks
WHEN NEW.state <> 'queued' OR EXISTS (SELECT 1 FROM tasks WHERE id = NEW.id)
  OR EXISTS (SELECT 1 FROM tasks WHERE stream = NEW.stream AND domain = NEW.domain AND name = NEW.name)
BEGIN SELECT RAISE(ABORT, 'a task is added once, as queued'); END;

CREATE TRIGGER stream_is_added_once BEFORE INSERT ON streams WHEN EXISTS (SELECT 1 FROM streams WHERE id = NEW.id)
BEGIN SELECT RAISE(ABORT, 'the plan of a stream is frozen'); END;

CREATE TRIGGER plan_is_frozen BEFORE UPDATE OF id, goal, k, recipe ON streams
BEGIN SELECT RAISE(ABORT, 'the plan of a stream is frozen'); END;

CREATE TRIGGER task_keeps_its_stream BEFORE UPDATE OF id, stream ON tasks
BEGIN SELECT RAISE(ABORT, 'a task stays in its stream'); END;

CREATE TRIGGER unit_is_recorded_once BEFORE UPDATE ON units
WHEN OLD.recorded_at IS NOT NULL OR (NEW.id, NEW.task, NEW.kind, NEW.number) <> (OLD.id, OLD.task, OLD.kind, OLD.number)
BEGIN SELECT RAISE(ABORT, 'a unit keeps its place, and is recorded once'); END;

CREATE TRIGGER recorded_work_is_not_bought_again BEFORE INSERT ON attempts
WHEN (SELECT recorded_at FROM units WHERE id = NEW.unit) IS NOT NULL
BEGIN SELECT RAISE(ABORT, 'this unit is recorded already'); END;

CREATE TRIGGER request_is_settled_once BEFORE UPDATE ON requests WHEN OLD.state <> 'held'
BEGIN SELECT RAISE(ABORT, 'this request is settled already'); END;

CREATE TRIGGER kinds_are_not_added BEFORE INSERT ON kinds BEGIN SELECT RAISE(ABORT, 'the kinds are fixed'); END;
CREATE TRIGGER kinds_are_not_changed BEFORE UPDATE ON kinds BEGIN SELECT RAISE(ABORT, 'the kinds are fixed'); END;
CREATE TRIGGER kinds_stay BEFORE DELETE ON kinds BEGIN SELECT RAISE(ABORT, 'the kinds are fixed'); END;
CREATE TRIGGER streams_stay BEFORE DELETE ON streams BEGIN SELECT RAISE(ABORT, 'the ledger forgets nothing'); END;
CREATE TRIGGER tasks_stay BEFORE DELETE ON tasks BEGIN SELECT RAISE(ABORT, 'the ledger forgets nothing'); END;
CREATE TRIGGER units_stay BEFORE DELETE ON units BEGIN SELECT RAISE(ABORT, 'the ledger forgets nothing'); END;
CREATE TRIGGER attempts_stay BEFORE DELETE ON attempts BEGIN SELECT RAISE(ABORT, 'the ledger forgets nothing'); END;
CREATE TRIGGER requests_stay BEFORE DELETE ON requests BEGIN SELECT RAISE(ABORT, 'the ledger forgets nothing'); END;
