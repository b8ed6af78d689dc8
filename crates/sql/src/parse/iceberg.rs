//! What the statements on Iceberg tables have beyond those on tables.

use snowmelt_types::{ColumnType, Error, Result};
use sqlparser::tokenizer::Token;

use super::cursor::Cursor;
use crate::statement::{
    AlterIcebergTable, CreateMode, FileStatement, IcebergAction, IcebergOptions, Statement,
};

const FILE_SIZES: &[(&str, Option<u64>)] = &[
    ("AUTO", None),
    ("16MB", Some(16)),
    ("32MB", Some(32)),
    ("64MB", Some(64)),
    ("128MB", Some(128)),
];
const MERGE_ON_READ: &[(&str, Option<bool>)] =
    &[("AUTO", None), ("ENABLED", Some(true)), ("DISABLED", Some(false))];

#[rustfmt::skip]
const REFUSED: &[&str] = &["CONVERT TO MANAGED", "ENABLE_ICEBERG_MERGE_ON_READ", "PATH_LAYOUT"];

impl Cursor<'_> {
    /// Whether the kind that comes next has ICEBERG in it.
    pub fn at_iceberg(&self) -> bool {
        self.at("ICEBERG TABLE") || self.at("DYNAMIC ICEBERG TABLE")
    }

    /// Reads the rest of a CREATE with `rule`, within which the options and types of Iceberg are known.
    pub fn create_iceberg(
        &mut self,
        mode: CreateMode,
        rule: impl FnOnce(&mut Self) -> Result<Statement>,
    ) -> Result<Statement> {
        if mode == CreateMode::OrAlter {
            return Err(self.unsupported("CREATE OR ALTER of an Iceberg table"));
        }
        self.iceberg = Some(Box::default());
        let statement = rule(self);
        let (mut statement, options) = (statement?, self.iceberg.take());
        match &mut statement {
            Statement::CreateTable(create) if create.modifiers.temporary => {
                return Err(Error::invalid("An Iceberg table cannot be TEMPORARY."));
            }
            Statement::CreateTable(create) => create.properties.iceberg = options,
            Statement::CreateDynamicTable(create) => create.options.properties.iceberg = options,
            Statement::CloneDynamicTable(clone) => clone.options.properties.iceberg = options,
            _ => return Err(Error::internal("something other than a table was made Iceberg")),
        }
        Ok(statement)
    }

    /// What follows ALTER ICEBERG TABLE.
    pub fn alter_iceberg(&mut self, if_exists: bool) -> Result<Statement> {
        self.iceberg = Some(Box::default());
        let alter = |c: &mut Self| {
            let name = c.attempt(|c| {
                let name = c.object_name()?;
                let own = [
                    "REFRESH",
                    "CONVERT",
                    "SET AUTO_REFRESH",
                    "SET TARGET_FILE_SIZE",
                    "SET ICEBERG_MERGE_ON_READ_BEHAVIOR",
                ];
                Ok(own.iter().any(|it| c.at(it)).then_some(name))
            });
            let Some(name) = name else {
                let statement = c.alter_table(if_exists)?;
                return match c.iceberg == Some(Box::default()) {
                    true => Ok(statement),
                    false => Err(Error::invalid(
                        "Only AUTO_REFRESH, TARGET_FILE_SIZE and ICEBERG_MERGE_ON_READ_BEHAVIOR can be set, apart from other options.",
                    )),
                };
            };
            c.refuse_any(REFUSED, "")?;
            let action = if c.eat("SET") {
                c.options(&[], |_, _| Ok(false))?;
                IcebergAction::Set(*c.iceberg.take().unwrap_or_default())
            } else {
                c.expect("REFRESH")?;
                IcebergAction::Refresh((!c.at_end()).then(|| c.string()).transpose()?)
            };
            Ok(FileStatement::AlterIcebergTable(AlterIcebergTable { name, if_exists, action })
                .into())
        };
        let statement = alter(self);
        self.iceberg = None;
        statement
    }

    /// Reads an option of an Iceberg table, if this is one and one comes next.
    pub fn iceberg_option(&mut self) -> Result<bool> {
        let (Some(mut options), Token::Word(word)) = (self.iceberg.clone(), self.peek(0)) else {
            return Ok(false);
        };
        let (name, start) = (word.value.to_ascii_uppercase(), self.position());
        self.refuse_any(REFUSED, "")?;
        self.refuse_any(&["PARTITION BY"], "an Iceberg table with ")?;
        self.advance();
        let IcebergOptions {
            volume,
            catalog,
            base_location,
            metadata_path,
            catalog_table,
            catalog_namespace,
            ..
        } = &mut *options;
        let is_repeated = match name.as_str() {
            "EXTERNAL_VOLUME" => volume.replace(self.warehouse()?).is_some(),
            "CATALOG" => catalog.replace(self.warehouse()?).is_some(),
            "BASE_LOCATION" => base_location.replace(self.text_value(&name)?).is_some(),
            "METADATA_FILE_PATH" => metadata_path.replace(self.text_value(&name)?).is_some(),
            "CATALOG_TABLE_NAME" => catalog_table.replace(self.text_value(&name)?).is_some(),
            "CATALOG_NAMESPACE" => catalog_namespace.replace(self.text_value(&name)?).is_some(),
            "AUTO_REFRESH" => options.is_automatic.replace(self.boolean_value(&name)?).is_some(),
            "TARGET_FILE_SIZE" => {
                options.target_file_megabytes.replace(self.choice(&name, FILE_SIZES)?).is_some()
            }
            "ICEBERG_MERGE_ON_READ_BEHAVIOR" => {
                options.merges_on_read.replace(self.choice(&name, MERGE_ON_READ)?).is_some()
            }
            // What we write suits every reader.
            "STORAGE_SERIALIZATION_POLICY" => {
                self.choice(&name, &[("COMPATIBLE", false), ("OPTIMIZED", false)])?
            }
            "ICEBERG_VERSION" => match self.value()?.as_number() {
                Some(2) => false,
                _ => {
                    return Err(
                        Error::unsupported("writing an ICEBERG_VERSION other than 2").at(start)
                    );
                }
            },
            _ => {
                self.parser.prev_token();
                return Ok(false);
            }
        };
        if is_repeated {
            return Err(Error::invalid(format!("The option {name} is given twice.")).at(start));
        }
        self.iceberg = Some(options);
        self.eat_token(&Token::Comma);
        Ok(true)
    }

    /// Reads one of Iceberg's own names for a type, in the definition of such a table.
    pub fn iceberg_type(&mut self) -> Result<Option<ColumnType>> {
        const TYPES: &[(&str, ColumnType)] = &[
            ("LONG", ColumnType::Int),
            ("UUID", ColumnType::TEXT),
            ("TIMESTAMPTZ", ColumnType::TimestampLtz { precision: 6 }),
        ];
        if self.iceberg.is_none() {
            return Ok(None);
        }
        let fixed = self.after("FIXED", |c| c.parenthesized(Self::whole_number))?;
        Ok(fixed
            .map(|length| ColumnType::Binary { max_length: Some(length) })
            .or_else(|| self.eat_one_of(TYPES)))
    }
}
