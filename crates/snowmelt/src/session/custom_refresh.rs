//! What the statement of REFRESH USING reads: its sources as of the refresh, their changes since the
//! one before, and the table itself.

use std::sync::Arc;

use snowmelt_catalog::{Kind, Object, Versions};
use snowmelt_database::changes::{ChangeMode, ChangeSource, Interval};
use snowmelt_database::read::{self, StoredTable};
use snowmelt_refresh::binding::{SELF, definition};
use snowmelt_refresh::sources::Sources;
use snowmelt_sql::bind::{LAST_REFRESH, Relation, TableVersion};
use snowmelt_types::{Error, QualifiedName, Result, Timestamp};

use super::resolver::Resolver;

pub struct CustomSources {
    pub table: Arc<Object>,
    pub sources: Sources,
    /// What the last refresh read, if there was one.
    pub consumed: Option<Versions>,
}

impl CustomSources {
    pub fn is_self(&self, name: &QualifiedName) -> bool {
        name.name == SELF
            && self.table.dynamic().is_some_and(|it| it.query.namespace == name.namespace())
    }

    pub fn read(
        &self,
        resolver: &Resolver,
        name: &QualifiedName,
        version: Option<TableVersion>,
    ) -> Result<Relation> {
        let own = definition(&self.table)?;
        let changes = match version {
            None => None,
            Some(TableVersion { point, changes: Some(changes), .. })
                if point.kind == LAST_REFRESH && !self.is_self(name) =>
            {
                Some(changes)
            }
            Some(_) => {
                return Err(Error::unsupported(
                    "AT or BEFORE, or CHANGES of SELF, in REFRESH USING",
                ));
            }
        };
        if self.is_self(name) {
            return read::table(&self.table, &own.layout, &resolver.state.snapshot, Timestamp::MAX);
        }
        let object = self.sources.object(name)?;
        let state = self.sources.of(object.id);
        if let (Kind::View(view), None) = (&object.kind, &changes) {
            return read::view(object, &view.query, &resolver.cx.own_rights(&state.catalog));
        }
        let layout = object.layout().ok_or_else(|| {
            Error::unsupported("a stream, or CHANGES of a view, in REFRESH USING")
        })?;
        let Some(changes) = changes else {
            return read::table(object, layout, &state.snapshot, Timestamp::MAX);
        };
        let stored = state.snapshot.table(object.table_id())?;
        let to = stored.version_at(Timestamp::MAX);
        let lost = |why: &str| {
            Error::invalid(format!("The changes of '{name}' are lost: {why}."))
                .with_hint("Create the dynamic table again.")
        };
        let from = match &self.consumed {
            Some(versions) => Some(
                *versions
                    .get(&object.id)
                    .ok_or_else(|| lost("it was replaced, or cloned with changes waiting"))?,
            ),
            None => own.start_at.map(|start| start.min(to)),
        };
        if from.is_some_and(|from| from < stored.oldest_readable()) {
            return Err(lost("its history starts later").with_code("002841", "55000"));
        }
        let shown = match (from, changes.append_only) {
            (None, _) => ChangeMode::InitialRows,
            (_, true) => ChangeMode::Appended,
            (_, false) => ChangeMode::Net,
        };
        let table =
            StoredTable::new(object.table_id(), layout, state.snapshot.clone(), Timestamp::MAX);
        let interval = Interval { from: from.unwrap_or(to), to, shown };
        let changes = ChangeSource::Table(layout.visible(), table, None)
            .changes(&resolver.cx.database, interval);
        read::as_defined(
            object,
            Relation::Hiding {
                relation: Box::new(changes),
                hidden: vec!["METADATA$ROW_ID".into()],
            },
        )
    }
}
