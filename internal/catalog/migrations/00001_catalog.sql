-- Times are Unix milliseconds, and zero is never. The same text serves both databases.

-- +goose Up
CREATE TABLE workspaces (
    name             TEXT PRIMARY KEY,
    created_at       BIGINT NOT NULL,
    first_mode       TEXT NOT NULL DEFAULT '',

    -- From the store, as of its entry number `entries`.
    entries          BIGINT NOT NULL DEFAULT 0,
    checkpoints      BIGINT NOT NULL DEFAULT 0,
    mode             TEXT NOT NULL DEFAULT '',
    mode_since       BIGINT NOT NULL DEFAULT 0,
    head_commit      TEXT NOT NULL DEFAULT '',
    published_commit TEXT NOT NULL DEFAULT '',
    published_tag    TEXT NOT NULL DEFAULT '',
    rescued          BIGINT NOT NULL DEFAULT 0,
    size             BIGINT NOT NULL DEFAULT 0,
    saved_at         BIGINT NOT NULL DEFAULT 0,
    claim            BIGINT NOT NULL DEFAULT 0,
    purge            BIGINT NOT NULL DEFAULT 0,
    deleted          BIGINT NOT NULL DEFAULT 0,

    -- When a replica is next to collect it.
    collect_at       BIGINT NOT NULL DEFAULT 0,

    -- From the pod that made the claim `reporter`.
    reporter         BIGINT NOT NULL DEFAULT 0,
    degraded         BIGINT NOT NULL DEFAULT 0,
    cause            TEXT NOT NULL DEFAULT '',
    pending          BIGINT NOT NULL DEFAULT 0,
    undurable_since  BIGINT NOT NULL DEFAULT 0,
    last_contact     BIGINT NOT NULL DEFAULT 0,

    -- The claim of the pod that waits for commands.
    attached         BIGINT NOT NULL DEFAULT 0,
    attached_until   BIGINT NOT NULL DEFAULT 0
);

CREATE INDEX workspaces_by_collection ON workspaces (collect_at);

CREATE TABLE labels (
    workspace TEXT NOT NULL,
    name      TEXT NOT NULL,
    value     TEXT NOT NULL,
    PRIMARY KEY (workspace, name)
);
CREATE INDEX labels_by_value ON labels (name, value);

CREATE TABLE checkpoints (
    workspace     TEXT NOT NULL,
    number        BIGINT NOT NULL,
    commit_id     TEXT NOT NULL,
    branch        TEXT NOT NULL,
    created_at    BIGINT NOT NULL,
    automatic     BIGINT NOT NULL,
    files_changed BIGINT NOT NULL,
    additions     BIGINT NOT NULL,
    deletions     BIGINT NOT NULL,
    source_bytes  BIGINT NOT NULL,
    deps_bytes    BIGINT NOT NULL,
    state_bytes   BIGINT NOT NULL,
    PRIMARY KEY (workspace, number)
);
CREATE INDEX checkpoints_by_commit ON checkpoints (workspace, commit_id);

CREATE TABLE settings (
    name  TEXT PRIMARY KEY,
    value TEXT NOT NULL
);

CREATE TABLE tokens (
    id         TEXT PRIMARY KEY,
    name       TEXT NOT NULL DEFAULT '',
    scope      TEXT NOT NULL DEFAULT '',
    workspace  TEXT NOT NULL DEFAULT '',
    issued_at  BIGINT NOT NULL DEFAULT 0,
    expires_at BIGINT NOT NULL DEFAULT 0,
    revoked_at BIGINT NOT NULL DEFAULT 0
);

CREATE TABLE audit (
    id        TEXT PRIMARY KEY,
    at        BIGINT NOT NULL,
    token     TEXT NOT NULL,
    actor     TEXT NOT NULL,
    action    TEXT NOT NULL,
    workspace TEXT NOT NULL,
    detail    TEXT NOT NULL,
    outcome   TEXT NOT NULL
);
CREATE INDEX audit_by_workspace ON audit (workspace, id);

CREATE TABLE commands (
    id         TEXT PRIMARY KEY,
    workspace  TEXT NOT NULL,
    claim      BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    command    TEXT NOT NULL,
    taken      BIGINT NOT NULL DEFAULT 0,
    outcome    TEXT NOT NULL DEFAULT ''
);
CREATE INDEX commands_by_workspace ON commands (workspace);

-- An object that has won its name, until a bucket without create-only writes holds it.
CREATE TABLE winners (
    name    TEXT PRIMARY KEY,
    writer  TEXT NOT NULL,
    content BYTEA NOT NULL
);
