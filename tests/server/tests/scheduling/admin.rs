use simgpu_proto::CudaCode::ECCUncorrectable;
use simgpu_proto::v1::admin_service_client::AdminServiceClient;
use simgpu_proto::v1::{InjectFaultRequest, InjectedFault};
use simgpu_server_tests::{Load, Shape, assert_fails, cpu_time, eventually};

use crate::daemon;

#[test]
fn the_status_tells_cpu_time_and_utilization() {
    let daemon = daemon("kernel_time = 1000");
    let (mut load, admin) = (Load::start(daemon.client_as("light"), Shape::WIDE), daemon.connect_as("admin"));
    eventually("it has worked", || load.work() > 3000 && admin.status().sessions[0].utilization > 0.01);
    load.client.reset();
    eventually("it is idle", || admin.status().sessions[0].utilization == 0.0);

    let status = admin.status();
    let tenant = status.tenants.iter().find(|tenant| tenant.name == "light").unwrap();
    let used = cpu_time(daemon.children("engine")[0]).as_secs_f64();
    // The rest is compiling, which is no kernel time.
    assert!(tenant.cpu_seconds > used && tenant.cpu_seconds == status.sessions[0].cpu_seconds, "{status:?}");
    let kernel_time = tenant.quotas.iter().find(|quota| quota.name == "kernel_time").unwrap();
    assert!(kernel_time.used < used && kernel_time.limit == Some(1000.0), "{status:?}");
}

#[test]
fn an_ecc_error_fails_a_device_whether_or_not_its_engine_has_started() {
    let daemon = daemon("");
    let clients = [Load::start(daemon.client_as("light"), Shape::WIDE).client, daemon.client_as("light")];
    let fault = InjectFaultRequest { device: 0, fault: InjectedFault::Ecc.into() };
    daemon.connect_as("admin").admin(AdminServiceClient::inject_fault, fault).unwrap();
    for mut client in clients {
        client.read_until(|client| !client.notices.is_empty()).unwrap();
        assert!(assert_fails(client.synchronize(), ECCUncorrectable, &["injected"]).sticky);
        client.reset();
        client.launch(0, "nothing", &[]);
        client.synchronize().unwrap();
    }
}
