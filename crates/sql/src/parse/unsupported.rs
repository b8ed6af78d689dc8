//! What Snowflake has and Snowmelt refuses, so that the refusal can name it.
//!
//! In each list a phrase comes before any shorter one that it starts with.

#[rustfmt::skip]
pub const STATEMENTS: &[&str] = &[
    "COPY FILES", "DEFINE", "EXECUTE CODE BUNDLE", "EXECUTE DBT PROJECT",
    "EXECUTE DCM PROJECT", "EXECUTE JOB SERVICE", "EXECUTE NOTEBOOK", "EXECUTE",
];

/// What can follow CREATE, ALTER, DROP, UNDROP and DESCRIBE, and in the plural SHOW.
#[rustfmt::skip]
pub const OBJECTS: &[&str] = &[
    "ACCOUNT", "AGENT", "AGGREGATE FUNCTION", "AGGREGATION POLICY", "AI FUNCTION",
    "API INTEGRATION", "APPLICATION PACKAGE", "APPLICATION ROLE", "APPLICATION SERVICE",
    "APPLICATION", "ARTIFACT REPOSITORY", "AUTHENTICATION POLICY", "AVAILABLE LISTING",
    "BACKUP POLICY", "BACKUP SET", "CLASS", "CODE BUNDLE", "COMPUTE POOL",
    "CONFIGURATION", "CONNECTION", "CONTACT", "CORTEX EXTENSION", "CORTEX SEARCH SERVICE",
    "DATA METRIC FUNCTION", "DATA MOVEMENT POLICY", "DATA MOVEMENT RULE", "DATASET", "DBT PROJECT",
    "DCM PROJECT", "EVENT ROUTING TABLE", "EVENT TABLE", "EXPERIMENT",
    "EXTERNAL ACCESS INTEGRATION", "EXTERNAL AGENT", "EXTERNAL CONSUMER", "EXTERNAL FUNCTION",
    "FAILOVER GROUP", "FEATURE POLICY", "FORCE VIEW", "GATEWAY",
    "GIT REPOSITORY", "HYBRID TABLE", "IMAGE REPOSITORY", "INDEX",
    "INGRESS POLICY", "INTERACTIVE TABLE", "INTERACTIVE WAREHOUSE", "JOIN POLICY", "LISTING",
    "MAINTENANCE POLICY", "MANAGED ACCOUNT", "MCP SERVER",
    "MODEL MONITOR", "MODEL", "MULTI PARTY APPROVAL POLICY", "NETWORK POLICY", "NETWORK RULE",
    "NOTEBOOK PROJECT", "NOTEBOOK", "ONLINE FEATURE TABLE", "OPENFLOW", "ORGANIZATION ACCOUNT",
    "ORGANIZATION LISTING", "ORGANIZATION PROFILE", "ORGANIZATION USER GROUP", "ORGANIZATION USER",
    "PACKAGES POLICY", "PASSWORD POLICY", "POSTGRES INSTANCE", "PRIVACY POLICY",
    "PROJECTION POLICY", "PROVISIONED THROUGHPUT", "READ ONLY TABLE", "RECURSIVE VIEW",
    "REPLICATION GROUP", "RESTRICTED SESSION SCOPE", "RESULT",
    "SEARCH OPTIMIZATION", "SECURITY INTEGRATION", "SEMANTIC VIEW",
    "SERVICE ROLE", "SERVICE", "SESSION POLICY", "SHARE", "SNAPSHOT POLICY", "SNAPSHOT SET",
    "SNAPSHOT", "SPECIFICATION", "STORAGE LIFECYCLE POLICY", "STREAMLIT", "TASK",
    "TRANSACTION", "TYPE", "VARIABLE", "VERSIONED SCHEMA", "WORKSPACE",
];

/// Clauses and options of the objects that we do have, besides policies. Some may follow WITH.
#[rustfmt::skip]
pub const CLAUSES: &[&str] = &[
    "BASE_LOCATION_PREFIX", "CATALOG_SYNC",
    "CATALOG_SYNC_NAMESPACE_FLATTEN_DELIMITER", "CATALOG_SYNC_NAMESPACE_MODE",
    "CLONE", "CONTACT", "COPY TAGS", "DATA METRIC FUNCTION",
    "DATA_QUALITY_MONITORING_SETTINGS", "DCM PROJECT",
    "DEFAULT_DDL_COLLATION", "DEFAULT_METADATA_WRITE_FORMAT", "DEFAULT_NOTEBOOK_COMPUTE_POOL_CPU",
    "DEFAULT_NOTEBOOK_COMPUTE_POOL_GPU", "DEFAULT_STREAMLIT_NOTEBOOK_WAREHOUSE",
    "ENABLE_ICEBERG_MERGE_ON_READ",
    "ERROR_LOGGING", "EVENT_TABLE", "EXECUTE AS USER", "FROM ARCHIVE OF",
    "FROM BACKUP SET", "FROM LISTING", "FROM SHARE", "FROM SNAPSHOT SET",
    "ICEBERG_DEFAULT_DDL_COLLATION", "ICEBERG_MERGE_ON_READ_BEHAVIOR", "ICEBERG_VERSION_DEFAULT",
    "IGNORE HYBRID TABLES", "IGNORE TABLES WITH INSUFFICIENT DATA RETENTION", "LIKE",
    "LINKED_CATALOG", "OAUTH_AUTHORIZATION_SERVER",
    "OAUTH_SCOPES_SUPPORTED", "OBJECT_VISIBILITY", "REPLACE_INVALID_CHARACTERS",
    "REQUIRE USER", "SEARCH OPTIMIZATION",
    "STAGE_COPY_OPTIONS", "STAGE_FILE_FORMAT", "STAGE_UNDROP_RETENTION_TIME_IN_DAYS",
    "STORAGE_SERIALIZATION_POLICY",
];

/// What can follow a column's type, some after WITH.
pub const COLUMN_CLAUSES: &[&str] = &["CONTACT", "PROJECTION POLICY"];

/// What can stand in place of a column after ADD, DROP or MODIFY.
#[rustfmt::skip]
pub const ATTACHMENTS: &[&str] = &[
    "ALL ROW ACCESS POLICIES", "DATA METRIC FUNCTION", "ROW ACCESS POLICY", "SEARCH OPTIMIZATION",
    "STORAGE LIFECYCLE POLICY",
];

/// Actions of ALTER on a table, a view or a dynamic table.
#[rustfmt::skip]
pub const ACTIONS: &[&str] = &[
    "ADD", "DROP", "RECLUSTER", "RENAME COLUMN", "RESUME SEARCH OPTIMIZATION",
    "SUSPEND SEARCH OPTIMIZATION",
];

/// Actions of ALTER on a warehouse or a user.
#[rustfmt::skip]
pub const ACCOUNT_OBJECT_ACTIONS: &[&str] = &[
    "ABORT ALL QUERIES", "ADD", "DISABLE", "DROP TABLES", "ENABLE", "ENROLL MFA", "MODIFY", "REMOVE",
    "RESET PASSWORD", "ROTATE",
];

pub const COPY_OPTIONS: &[&str] = &["CLUSTER_AT_INGEST_TIME", "FILE_PROCESSOR", "LOAD_MODE"];

/// Forms that the grammar cannot read, and their names. They are sought only after a syntax error.
///
/// A form is tokens with spaces between them. `|` separates choices, `_` is any word and `'` any
/// string. The error must be at the token that has a `^`, if one has.
#[rustfmt::skip]
pub const FORMS: &[(&str, &str)] = &[
    ("(|[|, * *", "the spread operator **"),
    ("! _ (", "a method of an instance, written name!method"),
    ("^SNOWFLAKE . _ .", "a class of the SNOWFLAKE database"),
    ("CREATE SNOWFLAKE ^.", "a class of the SNOWFLAKE database"),
    ("AS ^PROCEDURE", "an anonymous procedure (WITH ... AS PROCEDURE)"),
    ("AS ^FUNCTION|MODEL", "a function or a model that WITH defines"),
    ("AS REPLICA OF", "AS REPLICA OF"),
    ("::|AS ARRAY|OBJECT|MAP (", "structured ARRAY, OBJECT and MAP types"),
    ("::|AS INTERVAL YEAR|MONTH|DAY|HOUR|MINUTE|SECOND", "the data type INTERVAL"),
    (". * ^EXCLUDE|ILIKE", "EXCLUDE or ILIKE after table.* in a function's arguments"),
    ("ROW|PRECEDING|FOLLOWING ^EXCLUDE", "EXCLUDE in a window frame"),
    ("^PIVOT (", "PIVOT after anything but a table or a subquery"),
    ("^UNPIVOT (|INCLUDE|EXCLUDE", "UNPIVOT after anything but a table or a subquery"),
    ("^MATCH_RECOGNIZE (", "MATCH_RECOGNIZE after anything but a table or a subquery"),
    ("RESAMPLE ( USING", "RESAMPLE"),
    ("SEMANTIC_VIEW (", "SEMANTIC_VIEW"),
    ("^DIRECTED JOIN", "DIRECTED JOIN"),
    ("FOR UPDATE ^WAIT", "FOR UPDATE"),
    (") ^SAMPLE|TABLESAMPLE", "SAMPLE of a table function or a join"),
    (") _ ^SAMPLE|TABLESAMPLE", "SAMPLE of a table function or a join"),
    (") AS _ ^SAMPLE|TABLESAMPLE", "SAMPLE of a table function or a join"),
    (") AT|BEFORE|CHANGES ( _ ^=>", "AT, BEFORE or CHANGES after anything but a table's name"),
    ("ERROR_TABLE (", "ERROR_TABLE"),
    ("DELETE FROM ^TABLE (", "TABLE(...) as the target of DELETE"),
    ("MERGE INTO ^( SELECT", "a subquery as the target of MERGE"),
    ("SHOW COLUMNS IN TABLE|VIEW ^EOF", "SHOW COLUMNS IN TABLE or VIEW without a name"),
    ("KEYS IN TABLE ^EOF", "SHOW KEYS IN TABLE without a name"),
];
