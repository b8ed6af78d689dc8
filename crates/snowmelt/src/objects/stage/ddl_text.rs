//! What follows the name in the statement that creates a stage.

use snowmelt_catalog::{Object, Stage};

use crate::objects::ddl_text::{properties, text_option};
use crate::objects::file_format;

pub fn stage_text(object: &Object, stage: &Stage) -> String {
    let properties = properties(object);
    format!(
        "{}{}{}{}{} copy_options = ({} ) directory = ( enable = {} auto_refresh = {} ){properties}",
        text_option("url", &stage.url),
        text_option("endpoint", &stage.access.get("ENDPOINT").map(String::from)),
        text_option("region", &stage.access.get("REGION").map(String::from)),
        text_option("storage_integration", &stage.integration),
        file_format::written_format(&stage.format),
        file_format::written_options(&stage.copy_options),
        stage.has_directory,
        stage.is_automatic,
    )
}
