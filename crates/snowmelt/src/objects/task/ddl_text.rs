//! What follows the name in the statement that creates a task.

use snowmelt_catalog::{Catalog, Id, TaskDefinition, TaskState};
use snowmelt_sql::{write_identifier, write_string as string};

pub fn task_text(catalog: &Catalog, TaskState { definition, .. }: &TaskState) -> String {
    let name_of = |id: &Id| catalog.tasks().get(id).map(|task| write_identifier(&task.object.name));
    let mut text = options_text(definition);
    let after = Vec::from_iter(definition.after.iter().filter_map(name_of)).join(", ");
    for (clause, value) in [
        ("finalize =", definition.finalizes.as_ref().and_then(name_of)),
        ("after", Some(after).filter(|names| !names.is_empty())),
        ("when", definition.condition.clone()),
    ] {
        text.extend(value.map(|value| format!(" {clause} {value}")));
    }
    format!("{text} as {}", definition.body)
}

pub fn options_text(definition: &TaskDefinition) -> String {
    let text = |(option, value): (&String, &String)| {
        let is_name = option == "WAREHOUSE" || option.ends_with("_INTEGRATION");
        format!(
            " {} = {}",
            option.to_lowercase(),
            if is_name { write_identifier(value) } else { string(value) }
        )
    };
    definition.options.iter().map(text).collect()
}
