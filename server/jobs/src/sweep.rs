//! Acting on deadlines. Every node does this, so none is special.

use simgpu_proto::CudaCode;
use simgpu_proto::v1::{Job, JobState};
use sqlx::AssertSqlSafe;

use crate::{Outcome, Result, Store, row};

impl Store {
    /// Puts back the jobs whose leases have run out, and fails those that have waited too long. Gives them all.
    ///
    /// `is_running` names this node's own, whose leases run out only if the database was full or out of reach.
    pub async fn rescue(&self, is_running: impl Fn(&str) -> bool) -> Result<Vec<Job>> {
        let mut changed = Vec::new();
        for id in self.overdue("1, 2, 3").await?.into_iter().filter(|id| !is_running(id)) {
            let (mut transaction, now) = self.database.begin().await?;
            let lock = self.database.unless_locked();
            let sql = format!("SELECT * FROM jobs WHERE id = $1 AND state <= 3 AND due < $2 {lock}");
            let select = sqlx::query(AssertSqlSafe(sql)).bind(id).bind(now);
            if let Some(job) = row::fetch(select, &mut transaction).await? {
                changed.push(self.settle((transaction, now), &job, overdue_outcome(&job), None).await?);
            }
        }
        Ok(changed)
    }

    /// Deletes the jobs that have been kept long enough, and gives back the space of all that was deleted.
    pub async fn expire(&self) -> Result<()> {
        for id in self.overdue("4, 5, 6").await? {
            sqlx::query("DELETE FROM jobs WHERE id = $1").bind(id).execute(&self.database.writers).await?;
        }
        self.database.reclaim().await
    }

    /// For each tenant that has any, how many of its jobs are in each state, and the bytes that they count for.
    pub async fn census(&self) -> Result<Vec<(String, JobState, i64, i64)>> {
        let sql = "SELECT tenant, state, COUNT(*), CAST(SUM(stored_bytes) AS BIGINT) FROM jobs GROUP BY tenant, state";
        let rows: Vec<(_, i64, _, _)> = sqlx::query_as(sql).fetch_all(&self.database.readers).await?;
        let state = |number| JobState::try_from(number as i32).unwrap_or_default();
        Ok(rows.into_iter().map(|(tenant, number, jobs, bytes)| (tenant, state(number), jobs, bytes)).collect())
    }

    async fn overdue(&self, states: &'static str) -> Result<Vec<String>> {
        let mut connection = self.database.readers.acquire().await?;
        let now = self.database.now(&mut connection).await?;
        let sql = AssertSqlSafe(format!("SELECT id FROM jobs WHERE state IN ({states}) AND due < $1"));
        Ok(sqlx::query_scalar(sql).bind(now).fetch_all(&mut *connection).await?)
    }
}

fn overdue_outcome(job: &Job) -> Outcome {
    let error = |why: String| CudaCode::DevicesUnavailable.error(why);
    match (job.state(), &job.error) {
        (JobState::Running, _) => Outcome::Interrupted(error(format!("node {} died while it ran the job", job.node))),
        (JobState::Uploading, _) => Outcome::Failed(error("the job's inputs stopped coming".into())),
        (_, Some(reason)) => Outcome::Failed(error(format!("the job waited too long to start: {}", reason.message))),
        (_, None) => Outcome::Failed(error("the job waited too long to start".into())),
    }
}
