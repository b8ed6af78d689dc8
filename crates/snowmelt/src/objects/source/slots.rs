//! Whose a slot is, and dropping it with its source. One that is left behind makes PostgreSQL keep its log for ever.

use std::sync::Arc;

use snowmelt_catalog::{Catalog, Id, Kind, Secret, Source, SourcePosition, mirrors_of};
use snowmelt_database::output::Output;
use snowmelt_sql::statement::{CreateMode, ObjectKind, Privilege, Statement};
use snowmelt_types::{Error, Result};

use super::connector;
use crate::session::context::StatementContext;
use crate::session::services::Services;

pub fn login(services: &Arc<Services>, catalog: &Catalog, id: Id) -> Result<(Source, Secret)> {
    let found = catalog.live(id).and_then(|object| Some((object, object.source()?)));
    let (object, source) = found.ok_or_else(Source::dropped)?;
    let name = source.secret_name()?;
    let owner = StatementContext::as_owner(services, catalog, object);
    let Kind::Secret(secret) =
        &owner.resolve(catalog, ObjectKind::Secret, &name, Privilege::Read)?.kind
    else {
        return Err(Error::internal("a secret is of another kind"));
    };
    Ok((source.clone(), secret.clone()))
}

pub fn own_slot(services: &Services, catalog: &Catalog, source: Id) -> Option<String> {
    catalog
        .positions
        .source(source)
        .ok()?
        .filter(|it| services.sources.is_home(it.home))
        .map(|it| it.slot)
}

pub fn check_no_gap(services: &Services, catalog: &Catalog, source: Id) -> Result<()> {
    match catalog.positions.source(source)? {
        Some(position) if !services.sources.is_home(position.home) => {
            Err(SourcePosition::gap_error(
                "This database has been copied or moved, and two copies must not share a slot.",
            ))
        }
        Some(SourcePosition { gap: Some(cause), .. }) => Err(SourcePosition::gap_error(&cause)),
        _ => Ok(()),
    }
}

pub fn how_to_drop(slot: &str) -> String {
    format!(
        "run SELECT pg_drop_replication_slot('{slot}') in PostgreSQL, which keeps its log until then"
    )
}

/// A slot, and the way to it. Its secret may go with its source.
struct Slot {
    source: Id,
    name: String,
    has_mirrors: bool,
    login: Result<(Source, Secret)>,
}

/// The slots from before a statement that may drop their sources.
pub struct Slots(Vec<Slot>);

impl Slots {
    pub fn at_stake(services: &Arc<Services>, statement: &Statement) -> Self {
        match statement {
            Statement::Drop(_) | Statement::CreateDatabase(_) | Statement::CreateSchema(_) => {
                Self::all(services)
            }
            Statement::CreateTable(it) if it.mode == CreateMode::OrReplace => Self::all(services),
            Statement::Source(it) if it.kind == ObjectKind::Source => Self::all(services),
            _ => Self(Vec::new()),
        }
    }

    fn all(services: &Arc<Services>) -> Self {
        let catalog = services.database.state().catalog;
        let sources =
            catalog.all().filter(|it| it.source().is_some() && catalog.live(it.id).is_some());
        let slot = |source| {
            Some(Slot {
                source,
                name: own_slot(services, &catalog, source)?,
                login: login(services, &catalog, source),
                has_mirrors: !mirrors_of(&catalog, source).is_empty(),
            })
        };
        Self(sources.filter_map(|it| slot(it.id)).collect())
    }

    /// Drops those whose sources, or whose last mirrors, are gone. The statement has succeeded, so a failure is only another answer.
    pub async fn release(mut self, cx: &mut StatementContext, output: Output) -> Result<Output> {
        self.0.retain(|slot| {
            let catalog = cx.database.state().catalog;
            catalog.live(slot.source).is_none()
                || slot.has_mirrors && mirrors_of(&catalog, slot.source).is_empty()
        });
        if self.0.is_empty() {
            return Ok(output);
        }
        let _committed = cx.commit_guard.raise();
        match Box::pin(self.drop_all(&cx.services)).await {
            problems if problems.is_empty() => Ok(output),
            problems => Output::status(format!("Statement executed successfully. {problems}")),
        }
    }

    async fn drop_all(self, services: &Arc<Services>) -> String {
        let mut problems = Vec::new();
        for Slot { source, name, login, .. } in self.0 {
            let dropped = async {
                // A source that stays gives up its slot in its turn, since a new mirror may want it.
                if !services.database.closing.is_cancelled()
                    && services.database.state().catalog.live(source).is_some()
                {
                    return connector::catch_up(services, source).await;
                }
                connector::hang_up(services, source).await;
                services.sources.forget(source);
                connector::drop_slot(services, login?, &name).await
            };
            if let Err(error) = dropped.await {
                let problem = format!(
                    "A source's slot could not be dropped, so {}. {}",
                    how_to_drop(&name),
                    error.message()
                );
                tracing::warn!(problem, "left a slot behind");
                problems.push(problem);
            }
        }
        problems.join(" ")
    }
}

/// Nothing will ever read the slots of a temporary database again.
pub async fn before_closing(services: &Arc<Services>) {
    let slots = Slots::all(services);
    if services.sources.home.is_none() {
        slots.drop_all(services).await;
        return;
    }
    for slot in slots.0 {
        connector::hang_up(services, slot.source).await;
    }
}
