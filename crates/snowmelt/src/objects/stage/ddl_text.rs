//! What follows the name in the statement that creates a stage.

use snowmelt_catalog::{Object, Stage};

use crate::objects::ddl_text::{properties, text_option};
use crate::objects::file_format;

pub fn stage_text(object: &Object, stage: &Stage) -> String {
    let properties = properties(object);
    let option = |name: &str, key| text_option(name, &stage.access.get(key).map(String::from));
    let encryption =
        match option("type", "ENCRYPTION.TYPE") + &option("kms_key_id", "ENCRYPTION.KMS_KEY_ID") {
            within if within.is_empty() || stage.url.is_none() => String::new(),
            within => format!(" encryption = ({within} )"),
        };
    format!(
        "{}{}{}{}{encryption}{} copy_options = ({} ) directory = ( enable = {} auto_refresh = {} ){properties}",
        text_option("url", &stage.url),
        option("endpoint", "ENDPOINT"),
        option("region", "REGION"),
        text_option("storage_integration", &stage.integration),
        file_format::written_format(&stage.format),
        file_format::written_options(&stage.copy_options),
        stage.has_directory,
        stage.is_automatic,
    )
}
