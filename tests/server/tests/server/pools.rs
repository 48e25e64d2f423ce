use simgpu_proto::CudaCode::*;
use simgpu_proto::v1::gpu_service_client::GpuServiceClient as Rpc;
use simgpu_proto::v1::queue_session_response::News;
use simgpu_proto::v1::*;
use simgpu_server_tests::{Connection, Daemon, eventually};
use tonic::Streaming;

use crate::assert_fails;

const POOLS: &str = "
default_pool = 'class'
[pools.reserved]
devices = ['k40:2', 'k20x']
exclusive = true
tenants = ['ci', 'staff-*']
[pools.class]
devices = ['k20x:2', 'm2050']
devices_per_session = 1
";

/// A request for a session that may have to wait.
pub struct Waiting {
    pub connection: Connection,
    news: Streaming<QueueSessionResponse>,
}

impl Waiting {
    pub fn new(mut connection: Connection, pool: &str, count: u32) -> Self {
        let devices = vec![DeviceSelector { card: String::new(), count }];
        let session = Some(OpenSessionRequest { pool: pool.into(), devices, ..Default::default() });
        Self { news: connection.rpc(Rpc::queue_session, QueueSessionRequest { session }).unwrap(), connection }
    }

    pub fn next(&mut self) -> Result<News, simgpu_proto::Error> {
        Ok(self.connection.wait(self.news.message())?.unwrap().news.unwrap())
    }

    fn granted(mut self) -> Connection {
        loop {
            if let News::Session(session) = self.next().unwrap() {
                self.connection.session = session;
                return self.connection;
            }
        }
    }
}

fn close(mut connection: Connection) {
    connection.rpc(Rpc::close_session, CloseSessionRequest {}).unwrap();
}

#[test]
fn a_session_goes_to_the_pool_that_it_names_or_that_has_its_cards() {
    let daemon = Daemon::service(POOLS, &[]);
    let place = |tenant, pool, cards: &[(&str, u32)]| {
        let session = daemon.connect_as(tenant).open_in(pool, cards)?.session;
        Ok((session.pool, session.devices.iter().map(|device| device.pool_index).collect::<Vec<_>>()))
    };
    for expected in [0, 1, 2, 0] {
        assert_eq!(place("ci", "", &[]), Ok(("class".into(), vec![expected])));
    }
    assert_eq!(place("ci", "", &[("k20x", 1)]), Ok(("class".into(), vec![1])));
    assert_eq!(place("staff-1", "", &[("k40", 2)]), Ok(("reserved".into(), vec![3, 4])));
    assert_eq!(place("ci", "reserved", &[]), Ok(("reserved".into(), vec![5])));
    assert_fails(place("ci", "reserve", &[]), NoDevice, &["did you mean \"reserved\"?"]);
    assert_fails(place("ci", "reserved", &[("k40", 3)]), NoDevice, &["pool reserved has k40, k40, k20x"]);

    assert_fails(place("student", "reserved", &[]), NoDevice, &["did you mean \"class\"?"]);
    assert_fails(place("student", "", &[("k40", 1)]), NoDevice, &["pool class has"]);
    assert_eq!(daemon.connect_as("student").pool().len(), 3);
}

#[test]
fn an_exclusive_pool_serves_strictly_in_order_and_tells_each_waiter_its_place() {
    let daemon = Daemon::service(POOLS, &[]);
    let wait = |tenant, count| Waiting::new(daemon.connect_as(tenant), "reserved", count);
    let holder = wait("ci", 2).granted();
    // The device that is free does not go to those behind the first.
    let [large, quitter, mut small] =
        [("staff-1", 3, 1), ("staff-2", 1, 2), ("staff-3", 1, 3)].map(|(who, count, place)| {
            let mut waiting = wait(who, count);
            assert_eq!(waiting.next(), Ok(News::Place(place)));
            waiting
        });
    let own = small.connection.status();
    assert_eq!((own.node.unwrap().waiting, own.queue.len(), own.queue[0].place), (3, 1, 3));

    drop(quitter);
    assert_eq!(small.next(), Ok(News::Place(2)));
    close(holder);
    let large = large.granted();
    assert_eq!((large.session.devices.len(), small.next()), (3, Ok(News::Place(1))));
    close(large);
    assert_eq!(small.granted().session.devices.len(), 1);
}

#[test]
fn a_plain_open_waits_too_and_a_pools_limit_ends_the_session_ahead_of_it() {
    let daemon = Daemon::service("[pools.one]\ndevices = ['k20x']\nexclusive = true\nsession_limit = 1", &[]);
    let mut first = daemon.client_as("ci");
    let mut second = daemon.connect_as("class").open(&[]).unwrap();
    assert_fails(first.synchronize(), DevicesUnavailable, &["pool one may last 1s"]);
    eventually("the second ends too", || second.pool()[0].sessions == 0);
}
