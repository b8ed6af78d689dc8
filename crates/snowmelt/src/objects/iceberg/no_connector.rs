//! In place of `connector`, in a build without the feature. Tables that another build made can still be read.

use std::sync::Arc;

use snowmelt_catalog::{Catalog, Id, Object};
use snowmelt_database::output::Output;
use snowmelt_sql::statement::CreateMode;
use snowmelt_types::{ColumnType, Result};

use crate::session::context::StatementContext;
use crate::session::services::Services;

fn absent<T>() -> Result<T> {
    Err(snowmelt_remote::lacks_feature("Iceberg", "iceberg"))
}

pub fn check_type(_: ColumnType) -> Result<()> {
    absent()
}

pub async fn create_external(_: &mut StatementContext, _: Object, _: CreateMode) -> Result<Output> {
    absent()
}

pub async fn refresh_table(_: &mut StatementContext, _: Id, _: Option<&str>) -> Result<()> {
    absent()
}

pub fn last_refresh(_: &Catalog, _: Id) -> Result<Option<(String, Option<i64>)>> {
    absent()
}

pub async fn publish(_: &Arc<Services>, _: &Object) -> Result<String> {
    absent()
}

pub async fn publish_if_outstanding(_: &Arc<Services>, _: &Object) -> Result<()> {
    absent()
}

pub async fn published_metadata(_: &Arc<Services>, _: &Object) -> Result<(String, String)> {
    absent()
}
