//! How far unlabelled rows are perturbed.
use super::labels::Labels;
use crate::data::{Rows, Scaler, Survey, Table};
use crate::training::Pool;
use crate::{Result, knob};

pub(super) fn pool<'a>(
    pool: Table<'a>,
    _x: Table<'_>,
    labels: &Labels,
    scaler: &'a Scaler,
) -> Result<Pool<'a>> {
    Survey::take(&mut Rows::Table(pool), scaler, "the unlabelled rows", 2)?;
    let shares = labels.shares().iter().map(|&s| s as f32).collect();
    Ok(Pool {
        x: pool,
        scaler,
        batch_size: knob("pbatch", 128.) as usize,
        reach: knob("reach", 4.0) as f32,
        shares,
    })
}
