//! CREATE FILE FORMAT, and the options that a named format stands for.

use snowmelt_catalog::{Catalog, Format, Kind};
use snowmelt_database::output::Output;
use snowmelt_formats::FileFormat;
use snowmelt_sql::statement::{CreateFileFormat, FormatChoice, ObjectKind, Options, Privilege};
use snowmelt_types::{OptionValue, Result};

use crate::objects::stage;
use crate::session::context::StatementContext;

pub fn qualified_format(
    cx: &StatementContext,
    FormatChoice { name, options }: &FormatChoice,
) -> Result<Format> {
    let name = name.as_ref().map(|name| cx.session.namespace.qualify(name)).transpose()?;
    Ok(Format { name, options: options.clone() })
}

pub fn resolve_format(
    cx: &StatementContext,
    catalog: &Catalog,
    Format { name, options }: &Format,
) -> Result<FileFormat> {
    let named = name
        .as_ref()
        .map(|name| cx.resolve(catalog, ObjectKind::FileFormat, name, Privilege::Usage));
    let mut format =
        if let Some(Kind::FileFormat(beneath)) = named.transpose()?.map(|object| &object.kind) {
            FileFormat::from_options(&overlaid(beneath, options))
        } else {
            FileFormat::from_options(options)
        }?;
    format.settings = cx.time_settings(catalog);
    Ok(format)
}

pub fn overlaid(beneath: &Options, above: &Options) -> Options {
    let is_kept = |(name, _): &&(String, OptionValue)| above.iter().all(|(own, _)| own != name);
    beneath.iter().filter(is_kept).chain(above).cloned().collect()
}

pub async fn create_file_format(
    cx: &mut StatementContext,
    create: &CreateFileFormat,
) -> Result<Output> {
    let CreateFileFormat { modifiers, mode, name, settings } = create;
    let catalog = cx.state()?.catalog;
    let mut kind = Kind::FileFormat(Options::new());
    stage::apply_settings(cx, &catalog, &mut kind, settings)?;
    let object = cx.new_object(
        &catalog,
        (name, *mode),
        cx.modified(stage::commented(settings), *modifiers),
        kind,
    )?;
    cx.create(object, *mode, |_| Ok(())).await
}

pub fn set_format_options(options: &mut Options, format: Option<Format>) -> Result<()> {
    *options = overlaid(options, &format.unwrap_or_default().options);
    FileFormat::from_options(options)?;
    Ok(())
}
