//! Runs the statement of REFRESH USING, in a transaction whose rows the refresh commits as its own.

use std::sync::{Arc, Weak};

use futures::future::BoxFuture;
use snowmelt_catalog::having_read;
use snowmelt_database::threads::off_runtime;
use snowmelt_refresh::binding::definition;
use snowmelt_refresh::job::{CustomRefresh, Job};
use snowmelt_sql::Source;
use snowmelt_sql::statement::Statement;
use snowmelt_storage::StagedWrite;
use snowmelt_types::{Error, Result};

use crate::dml;
use crate::session::context::StatementContext;
use crate::session::custom_refresh::CustomSources;
use crate::session::services::Services;

pub struct CustomDml(pub Weak<Services>);

impl CustomRefresh for CustomDml {
    fn stage<'a>(&'a self, job: &'a Job) -> BoxFuture<'a, Result<Vec<StagedWrite>>> {
        Box::pin(async move {
            let services = self.0.upgrade().ok_or_else(Error::cancelled)?;
            let table = definition(&job.object)?;
            let mut cx =
                StatementContext::as_owner(&services, &job.sources.state.catalog, &job.object);
            cx.session.namespace = table.query.namespace.clone();
            cx.session.defined_settings = Some(table.settings.clone());
            let consumed = job.last.as_ref().map(|(last, _)| last.versions.clone());
            cx.session.custom_refresh = Some(Arc::new(CustomSources {
                table: job.object.clone(),
                sources: job.sources.clone(),
                consumed,
            }));
            let own = job.object.id;
            let source = Source::new(&table.query.text);
            off_runtime(async move {
                cx.begin().await?;
                let ran = match snowmelt_sql::parse(&source)?.statement {
                    Statement::Insert(insert) => dml::insert(&mut cx, &insert).await,
                    Statement::Merge(merge) => dml::merge(&mut cx, &merge).await,
                    _ => return Err(Error::internal("REFRESH USING has another statement")),
                };
                ran.map_err(|error| {
                    let reads = std::mem::take(cx.reads.get_mut()).into_iter().chain([own]);
                    having_read(error, &cx.database.state().catalog, reads)
                })?;
                let written = cx.session.transaction.take().map(|it| it.effects.writes);
                written.ok_or_else(|| Error::internal("a statement staged nothing"))
            })
            .await
            .map_err(|error| error.at(None))
        })
    }
}
