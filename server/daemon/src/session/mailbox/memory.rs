//! What the lists and boxes of an engine's decoded messages take, which may be a hundred times their encoded length.

use simgpu_proto::v1::reply::Response;
use simgpu_proto::v1::{Error, Notice, notice, server_message};

pub fn of_message(message: &server_message::Kind) -> usize {
    match message {
        server_message::Kind::Reply(reply) => reply.response.as_ref().map_or(0, of_response),
        server_message::Kind::Notice(notice) => of_notice(notice),
    }
}

pub fn of_response(response: &Response) -> usize {
    match response {
        Response::LoadModule(module) => {
            nested(&module.kernels, |kernel| list(&kernel.params)) + list(&module.variables)
        }
        Response::ReadChanges(changes) => list(&changes.patches),
        Response::Error(error) => of_error(error),
        _ => 0,
    }
}

pub fn of_notice(notice: &Notice) -> usize {
    match &notice.kind {
        Some(notice::Kind::KernelProfile(profile)) => {
            let bounds = profile.time.as_ref().map_or(0, |time| list(&time.bounds));
            size_of_val(&**profile) + list(&profile.lines) + list(&profile.files) + bounds
        }
        Some(notice::Kind::Finding(finding)) => {
            let sites = nested(&finding.sites, |site| list(&site.block) + list(&site.thread) + list(&site.frames));
            size_of_val(&**finding) + sites
        }
        Some(notice::Kind::Fault(fault)) => fault.error.as_ref().map_or(0, of_error),
        Some(notice::Kind::HostFunction(call)) => call.error.as_ref().map_or(0, of_error),
        Some(notice::Kind::Output(_) | notice::Kind::Span(_)) | None => 0,
    }
}

pub fn of_error(error: &Error) -> usize {
    error.site.as_deref().map_or(0, |site| size_of_val(site) + list(&site.block) + list(&site.thread))
}

fn list<T>(items: &[T]) -> usize {
    size_of_val(items)
}

fn nested<T>(items: &[T], within: impl Fn(&T) -> usize) -> usize {
    list(items) + items.iter().map(within).sum::<usize>()
}
