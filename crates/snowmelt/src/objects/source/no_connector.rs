//! In place of `connector`, in a build without the feature. Mirrors that another build made can still be read.

use std::sync::Arc;

use snowmelt_catalog::{Id, Object, Secret, Source};
use snowmelt_database::output::Output;
use snowmelt_sql::statement::CreateMode;
use snowmelt_types::Result;

use crate::session::context::StatementContext;
use crate::session::services::Services;

fn absent<T>() -> Result<T> {
    Err(snowmelt_remote::lacks_feature("PostgreSQL", "postgres"))
}

pub async fn create_with_rows(
    _: &mut StatementContext,
    _: Id,
    _: Object,
    _: CreateMode,
) -> Result<Output> {
    absent()
}

pub async fn catch_up(_: &Arc<Services>, _: Id) -> Result<()> {
    absent()
}

pub async fn follow_briefly(_: &Arc<Services>, _: Id) -> Result<()> {
    absent()
}

pub async fn measure(_: &Arc<Services>, _: Id) -> Result<()> {
    absent()
}

pub async fn hang_up(_: &Services, _: Id) {}

pub async fn drop_slot(_: &Services, _: (Source, Secret), _: &str) -> Result<()> {
    absent()
}
