//! Following a job, and reading its outputs. Both go on from where they were when a connection is lost.

use prost::Message;
use simgpu_proto::{Bytes, v1};

use super::retry::{Retry, retrying};
use super::{Job, present};
use crate::link::Rpc;
use crate::{Client, Op, Result};

/// A job's changes, from [`Client::watch_job`]. Dropping it leaves the job alone.
pub struct JobWatch(Client, pub(super) Following<v1::WatchJobRequest>);

/// An output's bytes, from [`Client::read_job_output`].
pub struct JobOutput(Client, pub(super) Following<v1::ReadJobOutputRequest>);

impl Client {
    /// Follows a job. An unknown id is reported by the first [`JobWatch::changed`].
    pub fn watch_job(&self, id: &str) -> JobWatch {
        JobWatch(self.clone(), Following::new("JobService/WatchJob", v1::WatchJobRequest { id: id.to_owned() }))
    }

    /// Reads an output of a job that succeeded, in pieces.
    pub fn read_job_output(&self, id: &str, name: &str) -> JobOutput {
        let request = v1::ReadJobOutputRequest { id: id.to_owned(), name: name.to_owned(), offset: 0 };
        JobOutput(self.clone(), Following::new("JobService/ReadJobOutput", request))
    }
}

impl JobWatch {
    /// The job as it is, the first time, and then as it changes. After its end, `None`.
    pub fn changed(&mut self) -> impl Op<Option<Job>> {
        let (client, following) = (&self.0, &mut self.1);
        retrying(client, move |mut retry| async move { following.changed(client, &mut retry).await })
    }
}

impl JobOutput {
    /// The next piece, or `None` after the last.
    pub fn piece(&mut self) -> impl Op<Option<Bytes>> {
        let (client, following) = (&self.0, &mut self.1);
        retrying(client, move |mut retry| async move { following.piece(client, &mut retry).await })
    }
}

/// A call with many answers, which is started, and started again, with `request`.
pub(super) struct Following<Q> {
    method: &'static str,
    pub request: Q,
    rpc: Option<Rpc>,
    ended: bool,
}

impl<Q: Message> Following<Q> {
    fn new(method: &'static str, request: Q) -> Self {
        Self { method, request, rpc: None, ended: false }
    }

    async fn next<R: Message + Default>(&mut self, client: &Client, retry: &mut Retry) -> Result<Option<R>> {
        retry.reset();
        while !self.ended {
            let error = match self.try_next(client).await {
                Ok(answer) => {
                    self.ended = answer.is_none();
                    return Ok(answer);
                }
                Err(error) => error,
            };
            self.rpc = None;
            retry.after(error).await?;
        }
        Ok(None)
    }

    async fn try_next<R: Message + Default>(&mut self, client: &Client) -> Result<Option<R>> {
        if let Some(rpc) = &mut self.rpc {
            return rpc.next().await;
        }
        let mut rpc = client.start(self.method)?;
        rpc.send(&self.request, true).await?;
        self.rpc.insert(rpc).next().await
    }
}

impl Following<v1::WatchJobRequest> {
    pub async fn changed(&mut self, client: &Client, retry: &mut Retry) -> Result<Option<Job>> {
        let response: Option<v1::WatchJobResponse> = self.next(client, retry).await?;
        response.map(|response| present(response.job)).transpose()
    }
}

impl Following<v1::ReadJobOutputRequest> {
    pub async fn piece(&mut self, client: &Client, retry: &mut Retry) -> Result<Option<Bytes>> {
        let response: Option<v1::ReadJobOutputResponse> = self.next(client, retry).await?;
        Ok(response.map(|response| response.data).inspect(|data| self.request.offset += data.len() as u64))
    }
}
