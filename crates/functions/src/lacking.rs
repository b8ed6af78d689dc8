//! Snowflake's functions that Snowmelt lacks, so that a call is refused as such and not as a typo.

use snowmelt_types::Error;

/// Names by topic. A closing `*` stands for any ending. Table functions are not listed, as each one
/// that is unknown is refused by name.
pub(crate) const LACKING: &[(&str, &str)] = &[
    ("Lambdas", "ACCUMULATE"),
    ("XML", "CHECK_XML PARSE_XML TO_XML XMLGET"),
    ("Text", " FORMAT_STRING_TEMPLATE MD5_NUMBER SEARCH"),
    ("IP addresses", "IPADDRESS_* PARSE_IP SEARCH_IP TO_IPADDRESS TRY_PARSE_IP TRY_TO_IPADDRESS"),
    ("UUIDs", "TO_UUID TRY_TO_UUID"),
    ("Compression", "COMPRESS DECOMPRESS_BINARY DECOMPRESS_STRING"),
    ("Encryption", "DECRYPT DECRYPT_RAW ENCRYPT ENCRYPT_RAW TRY_DECRYPT TRY_DECRYPT_RAW"),
    ("Numbers", "TO_DECFLOAT TRY_TO_DECFLOAT ZIPF"),
    ("Time series", "INTERPOLATE_BFILL INTERPOLATE_FFILL INTERPOLATE_LINEAR PERIOD_*"),
    (
        "Sketches",
        "APPROXIMATE_JACCARD_INDEX APPROXIMATE_SIMILARITY APPROX_PERCENTILE_* APPROX_TOP_K_* \
         BITMAP_* DATASKETCHES_* HLL_* MINHASH MINHASH_COMBINE",
    ),
    (
        "Structured types",
        "ARRAY_CONSTRUCT_STRUCTURED ARRAY_SUM MAP_CAT MAP_CONSTRUCT MAP_CONTAINS_KEY MAP_DELETE \
         MAP_ENTRIES MAP_INSERT MAP_KEYS MAP_PICK MAP_SIZE OBJECT_CONSTRUCT_KEEP_NULL_STRUCTURED",
    ),
    ("Vectors", "VECTOR_*"),
    ("Geospatial", "H3_* ST_* TO_GEOGRAPHY TO_GEOMETRY TRY_TO_GEOGRAPHY TRY_TO_GEOMETRY"),
    (
        "Files",
        "BUILD_SCOPED_FILE_URL BUILD_STAGE_FILE_URL FL_* GENERATE_COLUMN_DESCRIPTION \
         GET_ABSOLUTE_PATH GET_PRESIGNED_URL GET_RELATIVE_PATH GET_STAGE_LOCATION TO_FILE \
         TRY_TO_FILE",
    ),
    (
        "Sessions",
        "CURRENT_CLIENT CURRENT_IP_ADDRESS CURRENT_SCHEMAS CURRENT_STATEMENT CURRENT_TRANSACTION \
         LAST_TRANSACTION SET_SYS_CONTEXT SYS_CONTEXT",
    ),
    (
        "Users and roles",
        "ALL_USER_NAMES CURRENT_AVAILABLE_ROLES CURRENT_ORGANIZATION_USER \
         EXPLAIN_GRANTABLE_PRIVILEGES EXPLAIN_PRIVILEGES GENERATE_POSTGRES_ACCESS_TOKEN_FOR_USER \
         INVOKER_SHARE IS_APPLICATION_ROLE_IN_SESSION \
         IS_GRANTED_TO_INVOKER_ROLE IS_INSTANCE_ROLE_IN_SESSION IS_ORGANIZATION_USER* \
         ",
    ),
    ("Privacy", "DP_INTERVAL_HIGH DP_INTERVAL_LOW EXTRACT_SEMANTIC_CATEGORIES POLICY_CONTEXT"),
    ("Semantic views", "AGG"),
    ("Python", "GET_ANACONDA_PACKAGES_REPODATA SHOW_PYTHON_PACKAGES_DEPENDENCIES"),
    ("AI", "AI_* EXECUTE_AI_EVALUATION PROMPT"),
    (
        "Cortex, data metrics and webhooks",
        "SNOWFLAKE.CORE.* SNOWFLAKE.CORTEX.* SNOWFLAKE.ML.* SNOWFLAKE.NOTIFICATION.SANITIZE_WEBHOOK_CONTENT",
    ),
];

/// The error for a call of `name`, in capitals, if it is such a function.
pub fn refusal(name: &str) -> Option<Error> {
    let matches = |known: &str| {
        known.strip_suffix('*').map_or(known == name, |start| name.starts_with(start))
    };
    let is_lacking = LACKING.iter().any(|(_, names)| names.split_whitespace().any(matches));
    is_lacking.then(|| Error::unsupported(format_args!("the function {name}")))
}
