//! Opens, drops and lists channels. An append is durable before it is answered, so no channel ever holds rows that
//! are not committed.

use std::sync::Arc;

use snowmelt_catalog::{Catalog, ChannelKey, ChannelRecord, Kind, Object, Pipe, wrong_kind};
use snowmelt_database::output::{Listing, Output};
use snowmelt_sql::statement::{ObjectKind, Privilege, Show, ShowScope};
use snowmelt_types::{Error, QualifiedName, Result};

use super::run::{copy_of, for_pipe};
use super::show::as_pipe;
use crate::objects::ddl_text::written_name;
use crate::objects::listing::{filtered, scope_id};
use crate::session::context::StatementContext;
use crate::session::resolve::Name;

/// A table's default pipe has its name with this after it.
const DEFAULT_PIPE: &str = "-STREAMING";
const MOST_CHANNELS: usize = 10_000;
const NAME_BYTES: usize = 255;
const TOKEN_BYTES: usize = 4096;

/// A way into a table that the session may use: a streaming pipe, or the table's default one.
pub struct Inlet {
    pub table: Arc<Object>,
    pub pipe: Option<Arc<Object>>,
}

impl Inlet {
    pub fn of_table(cx: &StatementContext, catalog: &Catalog, name: &impl Name) -> Result<Self> {
        let table = cx.resolve_any(catalog, ObjectKind::Table, name, Privilege::Insert)?.clone();
        match table.object_kind() == ObjectKind::Table {
            true => table.check_writable().map(|()| Self { table, pipe: None }),
            false => Err(wrong_kind(&table, ObjectKind::Table)),
        }
    }

    pub fn of_pipe(cx: &StatementContext, catalog: &Catalog, name: &QualifiedName) -> Result<Self> {
        if let Some(table) = name
            .name
            .strip_suffix(DEFAULT_PIPE)
            .filter(|_| catalog.find_in(ObjectKind::Pipe, name).is_none())
        {
            return Self::of_table(
                cx,
                catalog,
                &QualifiedName { name: table.into(), ..name.clone() },
            );
        }
        let object = cx.resolve(catalog, ObjectKind::Pipe, name, Privilege::Operate)?;
        let pipe = as_pipe(object).filter(|pipe| pipe.is_streaming).ok_or_else(|| {
            Error::invalid(format!("The pipe {name} loads files, and takes no streamed rows."))
        })?;
        let owner = for_pipe(cx, &object.owner, pipe.namespace.clone());
        Ok(Self {
            pipe: Some(object.clone()),
            ..Self::of_table(&owner, catalog, &copy_of(pipe)?.table)?
        })
    }

    pub fn definition(&self, cx: &StatementContext, catalog: &Catalog) -> Pipe {
        if let Some(Kind::Pipe(pipe)) = self.pipe.as_ref().map(|it| &it.kind) {
            return pipe.clone();
        }
        let name = catalog.name_of(&self.table);
        let text = format!(
            "COPY INTO {} FROM TABLE(DATA_SOURCE(TYPE => 'STREAMING')) MATCH_BY_COLUMN_NAME = CASE_INSENSITIVE",
            written_name(&name)
        );
        let settings = cx.time_settings(catalog);
        Pipe {
            text,
            namespace: name.namespace(),
            is_automatic: false,
            is_paused: false,
            is_streaming: true,
            unlisted_before: None,
            settings,
            integration: None,
        }
    }

    /// Case does not count in a channel's name.
    pub fn key(&self, channel: &str) -> Result<ChannelKey> {
        if channel.is_empty() || channel.len() > NAME_BYTES || channel.contains(char::is_control) {
            return Err(Error::invalid(format!(
                "A channel's name has 1 to {NAME_BYTES} bytes, and no control characters."
            )));
        }
        Ok(ChannelKey {
            table: self.table.id,
            pipe: self.pipe.as_ref().map(|it| it.id),
            name: channel.to_uppercase(),
        })
    }

    pub fn check_token(token: Option<&str>) -> Result<()> {
        match token.is_some_and(|token| token.len() > TOKEN_BYTES) {
            true => {
                Err(Error::invalid(format!("An offset token has at most {TOKEN_BYTES} bytes.")))
            }
            false => Ok(()),
        }
    }

    /// Shuts out whoever had it open. With a token, it goes on from that one.
    pub async fn open(
        &self,
        cx: &mut StatementContext,
        channel: &str,
        token: Option<String>,
    ) -> Result<ChannelRecord> {
        Self::check_token(token.as_deref())?;
        let (key, mut edit) = (self.key(channel)?, cx.edit().await);
        let old = edit.catalog.positions.channel(&key)?;
        if old.is_none() {
            let (live, dead): (Vec<_>, Vec<_>) = edit
                .catalog
                .positions
                .channels(key.table)
                .partition(|it| it.pipe.is_none_or(|id| edit.catalog.get(id).is_some()));
            dead.iter().try_for_each(|key| key.put(&mut edit.catalog, None))?;
            if live.len() >= MOST_CHANNELS {
                return Err(Error::invalid(format!(
                    "A table has at most {MOST_CHANNELS} channels."
                ))
                .with_hint("Drop those that are no longer used."));
            }
        }
        let old = old.unwrap_or(ChannelRecord::new(edit.now, 0));
        let record = ChannelRecord {
            continuation: rand::random(),
            offset_token: token.or(old.offset_token),
            ..old
        };
        key.put(&mut edit.catalog, Some(&record))?;
        cx.commit(edit).await.map(|()| record)
    }

    /// Gives the channel as it was, if there was one.
    pub async fn drop_channel(
        &self,
        cx: &mut StatementContext,
        channel: &str,
    ) -> Result<Option<ChannelRecord>> {
        let (key, mut edit) = (self.key(channel)?, cx.edit().await);
        let old = edit.catalog.positions.channel(&key)?;
        key.put(&mut edit.catalog, None)?;
        cx.commit(edit).await.map(|()| old)
    }
}

pub fn show_channels(cx: &StatementContext, catalog: &Catalog, show: &Show) -> Result<Output> {
    let (scope, rights) = (scope_id(cx, catalog, show.filter.scope.as_ref())?, cx.rights(catalog));
    let is_of_pipe = matches!(show.filter.scope, Some(ShowScope::Pipe(_)));
    let mut items = Vec::new();
    for table in
        catalog.all().filter(|it| it.is_table() && catalog.live(it.id).is_some() && rights.sees(it))
    {
        let is_within = scope == snowmelt_catalog::ACCOUNT
            || catalog.lineage(table).any(|above| above.id == scope);
        for key in catalog
            .positions
            .channels(table.id)
            .filter(|key| if is_of_pipe { key.pipe == Some(scope) } else { is_within })
        {
            let pipe = key.pipe.map_or_else(
                || Some(format!("{}{DEFAULT_PIPE}", table.name)),
                |id| Some(catalog.live(id)?.name.clone()),
            );
            if let Some((pipe, record)) = pipe.zip(catalog.positions.channel(&key)?) {
                items.push((
                    QualifiedName { name: key.name, ..catalog.name_of(table) },
                    (table, pipe, record),
                ));
            }
        }
    }
    Listing::of(&filtered(items, &show.filter)?)
        .time("created_on", |(_, (.., record))| record.created_on)
        .text("name", |(name, _)| name.name.clone())
        .text("database_name", |(name, _)| name.database.clone())
        .text("schema_name", |(name, _)| name.schema.clone())
        .text("table_name", |(_, (table, ..))| table.name.clone())
        .text("pipe_name", |(_, (_, pipe, _))| pipe.clone())
        .text("offset_token", |(_, (.., record))| record.offset_token.clone())
        .int("rows_inserted", |(_, (.., record))| record.rows_inserted)
        .int("rows_error_count", |(_, (.., record))| record.rows_refused)
        // It can quote a value that a policy hides.
        .text("last_error_message", |(_, (table, _, record))| {
            Some(
                record
                    .last_error
                    .as_ref()
                    .filter(|_| rights.may(table, &Privilege::Insert))?
                    .message
                    .clone(),
            )
        })
        .finish()
}
