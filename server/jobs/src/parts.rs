//! The rows of `job_parts`: all of a job that may be large.

use prost::Message;
use simgpu_proto::Bytes;
use sqlx::{AnyConnection, Row};

use crate::Result;
use crate::row::Query;

#[derive(Clone, Copy)]
pub(crate) enum Part {
    Spec,
    Module,
    Input { buffer: usize, chunk: u64 },
    Output { buffer: usize, chunk: u64 },
    Result,
}

/// A statement whose first four parameters are a part's key.
fn keyed<'q>(sql: &'static str, id: &'q str, part: Part) -> Query<'q> {
    let (kind, buffer, chunk): (i64, _, _) = match part {
        Part::Spec => (0, 0, 0),
        Part::Module => (1, 0, 0),
        Part::Input { buffer, chunk } => (2, buffer, chunk),
        Part::Output { buffer, chunk } => (3, buffer, chunk),
        Part::Result => (4, 0, 0),
    };
    sqlx::query(sql).bind(id).bind(kind).bind(buffer as i64).bind(chunk as i64)
}

/// Says whether the part is new. If not, it stays as it was.
pub(crate) async fn put(connection: &mut AnyConnection, id: &str, part: Part, data: &[u8]) -> Result<bool> {
    let sql =
        "INSERT INTO job_parts (job, kind, buffer, chunk, data) VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING";
    Ok(keyed(sql, id, part).bind(data).execute(connection).await?.rows_affected() > 0)
}

pub(crate) async fn get(connection: &mut AnyConnection, id: &str, part: Part) -> Result<Option<Bytes>> {
    let sql = "SELECT data FROM job_parts WHERE job = $1 AND kind = $2 AND buffer = $3 AND chunk = $4";
    let row = keyed(sql, id, part).fetch_optional(connection).await?;
    Ok(row.map(|row| row.try_get::<Vec<u8>, _>(0)).transpose()?.map(Bytes::from))
}

pub(crate) async fn decode<M: Message + Default>(
    connection: &mut AnyConnection,
    id: &str,
    part: Part,
) -> Result<Option<M>> {
    Ok(get(connection, id, part).await?.map(M::decode).transpose()?)
}

pub(crate) async fn clear(connection: &mut AnyConnection, id: &str, keep_outputs: bool) -> Result<()> {
    let delete = sqlx::query("DELETE FROM job_parts WHERE job = $1 AND (kind <> 3 OR NOT $2)");
    delete.bind(id).bind(keep_outputs).execute(connection).await?;
    Ok(())
}

/// Drops what an earlier attempt wrote.
pub(crate) async fn clear_outputs(connection: &mut AnyConnection, id: &str) -> Result<()> {
    sqlx::query("DELETE FROM job_parts WHERE job = $1 AND kind = 3").bind(id).execute(connection).await?;
    Ok(())
}
