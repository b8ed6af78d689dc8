//! What every table function shares: reading its arguments, and fetching its rows.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::ScalarValue;
use futures::{FutureExt, StreamExt};
use snowmelt_catalog::{Catalog, Disclosure, Id};
use snowmelt_database::clock::start_of_millisecond;
use snowmelt_database::output::Listing;
use snowmelt_database::read::computed;
use snowmelt_sql::bind::{Argument, Relation};
use snowmelt_sql::parse_name;
use snowmelt_sql::statement::Privilege;
use snowmelt_types::{ColumnType, Error, ObjectName, QualifiedName, Result, Timestamp};

use crate::session::context::StatementContext;

pub const DEFAULT_LIMIT: usize = 100;
const MAX_LIMIT: i64 = 10_000;

/// Named arguments, each of which is taken once. NULL is the same as leaving one out.
pub struct Arguments<'a> {
    pub given: Vec<Argument>,
    pub cx: &'a StatementContext,
    pub now: Timestamp,
    /// A view of ACCOUNT_USAGE asks, which wants all that has ended and is kept.
    pub is_for_view: bool,
}

/// What a role may read of histories.
#[derive(Clone)]
pub struct Monitored {
    /// `None` stands for all objects, even those that are gone.
    sight: Option<Arc<Sight>>,
    pub disclosure: Disclosure,
}

struct Sight {
    monitored: HashSet<Id>,
    names: HashSet<String>,
}

impl Monitored {
    pub fn has(&self, id: Id) -> bool {
        self.sight.as_ref().is_none_or(|sight| sight.monitored.contains(&id))
    }

    /// Whether a history may name this input.
    pub fn shows(&self, name: &str) -> bool {
        self.sight.as_ref().is_none_or(|sight| sight.names.contains(name))
    }
}

/// What a history calls an object that has been renamed since: by its name in this catalog, or else by its old one.
#[derive(Clone)]
pub struct Naming(Option<Catalog>);

impl Naming {
    pub fn of(&self, id: Id, recorded: QualifiedName) -> QualifiedName {
        let current = self.0.as_ref().and_then(|catalog| Some(catalog.name_of(catalog.live(id)?)));
        current.unwrap_or(recorded)
    }
}

impl Arguments<'_> {
    pub fn naming(&mut self) -> Result<Naming> {
        Ok(Naming(self.flag("CURRENT_NAMES")?.then(|| self.cx.database.state().catalog)))
    }

    /// `for_all` is the privilege on the account that shows everything. So does a view of ACCOUNT_USAGE.
    pub fn monitored(&self, for_all: &str) -> Monitored {
        let catalog = self.cx.database.state().catalog;
        let rights = self.cx.rights(&catalog);
        let ids = || {
            catalog
                .all()
                .filter(|object| rights.may(object, &Privilege::Monitor))
                .map(|object| object.id)
                .collect()
        };
        let sight = (!self.is_for_view && !rights.may_on_account(for_all)).then(|| {
            Arc::new(Sight {
                monitored: ids(),
                names: catalog
                    .all()
                    .filter(|it| rights.sees(it))
                    .map(|it| catalog.name_of(it).to_string())
                    .collect(),
            })
        });
        Monitored { sight, disclosure: rights.disclosure() }
    }

    pub fn take(&mut self, name: &str, wanted: ColumnType) -> Result<Option<ScalarValue>> {
        let position =
            self.given.iter().position(|argument| argument.name.as_deref() == Some(name));
        let value = position.map(|at| self.given.remove(at).value).filter(|value| !value.is_null());
        value
            .map(|value| {
                self.cx
                    .current_time_settings()
                    .cast_value(&value, wanted)
                    .map_err(|error| error.context(name))
            })
            .transpose()
    }

    pub fn text(&mut self, name: &str) -> Result<Option<String>> {
        Ok(self.take(name, ColumnType::TEXT)?.map(|text| text.to_string()))
    }

    pub fn flag(&mut self, name: &str) -> Result<bool> {
        Ok(self.take(name, ColumnType::Boolean)? == Some(true.into()))
    }

    pub fn time(&mut self, name: &str) -> Result<Option<Timestamp>> {
        Ok(match self.take(name, ColumnType::TIMESTAMP_LTZ)? {
            Some(ScalarValue::TimestampMicrosecond(micros, _)) => micros.map(Timestamp),
            _ => None,
        })
    }

    /// The start of a range of times, which has a resolution of a millisecond.
    pub fn start(&mut self, name: &str) -> Result<Option<Timestamp>> {
        Ok(self.time(name)?.map(start_of_millisecond).or(self.is_for_view.then_some(Timestamp(0))))
    }

    /// The next argument, if it is a string with no name.
    pub fn next_text(&mut self) -> Option<String> {
        let text =
            self.given.first().filter(|it| it.name.is_none())?.value.try_as_str()??.to_owned();
        self.given.remove(0);
        Some(text)
    }

    pub fn name(&mut self, argument: &str) -> Result<Option<QualifiedName>> {
        let name =
            self.text(argument)?.map(|text| parse_name(&text).map_err(|error| error.at(None)));
        name.map(|name| self.cx.session.namespace.qualify(&name?)).transpose()
    }

    /// Fails if an argument was not taken.
    pub fn finish(self, function: &ObjectName) -> Result<()> {
        match self.given.first() {
            None => Ok(()),
            Some(Argument { name: Some(extra), .. }) => Err(Error::invalid(format!(
                "{extra} is no argument of {function}, or is given twice."
            ))),
            Some(_) => Err(Error::invalid(format!(
                "The arguments of {function} are written NAME => value."
            ))),
        }
    }

    pub fn limit(&mut self) -> Result<Option<usize>> {
        match self.take("RESULT_LIMIT", ColumnType::Int)? {
            Some(ScalarValue::Int64(Some(limit @ 1..=MAX_LIMIT))) => Ok(Some(limit as usize)),
            Some(ScalarValue::Int64(Some(1..))) => {
                Err(Error::invalid(format!("RESULT_LIMIT is at most {MAX_LIMIT}.")))
            }
            _ => Ok(self.is_for_view.then_some(usize::MAX)),
        }
    }
}

/// A table whose items are fetched when it is read.
pub fn fetched<T: 'static, F>(
    listing: fn(&[T]) -> Listing<'_, T>,
    fetch: impl Fn() -> F + Send + Sync + 'static,
) -> Relation
where
    F: Future<Output = Result<Vec<T>>> + Send + 'static,
{
    let batch =
        move |items: Result<Vec<T>>| -> Result<RecordBatch> { listing(&items?).into_batch() };
    computed(listing(&[]).columns, DEFAULT_LIMIT, move || fetch().map(batch).into_stream().boxed())
}
