CREATE TABLE store (
    last_commit   INTEGER,
    next_table_id INTEGER NOT NULL,
    next_row_id   INTEGER NOT NULL,
    sweeps        INTEGER NOT NULL,
    checksum      INTEGER NOT NULL
) STRICT;

CREATE TABLE parts (
    id          INTEGER PRIMARY KEY,
    description TEXT NOT NULL,
    checksum    INTEGER NOT NULL,
    payload     BLOB
) STRICT;

CREATE TABLE tables (
    id        INTEGER PRIMARY KEY,
    compacted INTEGER NOT NULL
) STRICT;

CREATE TABLE versions (
    table_id  INTEGER NOT NULL,
    number    INTEGER NOT NULL,
    at        INTEGER NOT NULL,
    epoch     INTEGER NOT NULL,
    row_count INTEGER NOT NULL,
    steps     TEXT NOT NULL,
    checksum  INTEGER NOT NULL,
    PRIMARY KEY (table_id, number)
) STRICT, WITHOUT ROWID;

CREATE TABLE bases (
    table_id INTEGER NOT NULL,
    epoch    INTEGER NOT NULL,
    version  INTEGER NOT NULL,
    checksum INTEGER NOT NULL,
    PRIMARY KEY (table_id, epoch)
) STRICT, WITHOUT ROWID;

CREATE TABLE segments (
    table_id  INTEGER NOT NULL,
    epoch     INTEGER NOT NULL,
    position  INTEGER NOT NULL,
    part      INTEGER NOT NULL,
    start_row INTEGER NOT NULL,
    end_row   INTEGER NOT NULL,
    mask      BLOB,
    checksum  INTEGER NOT NULL,
    PRIMARY KEY (table_id, epoch, position)
) STRICT;

CREATE TABLE records (
    key      TEXT PRIMARY KEY,
    value    TEXT NOT NULL,
    checksum INTEGER NOT NULL
) STRICT;

CREATE TABLE logs (
    id        INTEGER PRIMARY KEY,
    log       TEXT NOT NULL,
    subject   INTEGER NOT NULL,
    at        INTEGER NOT NULL,
    committed INTEGER NOT NULL,
    body      TEXT NOT NULL
) STRICT;
CREATE INDEX logs_by_subject ON logs (log, subject, at);
CREATE INDEX logs_by_time ON logs (log, at);
