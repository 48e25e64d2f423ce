//! How handles print. None shows a token or a session's id.

use std::fmt::{Debug, Formatter, Result};

use crate::{
    Buffer, Client, Device, Event, Kernel, Module, Parameters, Pod, PrivateDaemon, Session, Stream, TypedKernel,
};

macro_rules! debug {
    ($($name:ident $(<$t:ident: $($bound:ident),+>)?, |$it:pat_param| { $($field:ident: $value:expr),* })*) => {$(
        impl$(<$t: $($bound +)+>)? Debug for $name$(<$t>)? {
            fn fmt(&self, f: &mut Formatter<'_>) -> Result {
                let $it = self;
                f.debug_struct(stringify!($name))$(.field(stringify!($field), &$value))*.finish_non_exhaustive()
            }
        }
    )*};
}

debug! {
    Buffer<T: Pod, Send, Sync>, |it| { address: format_args!("{:#x}", it.address()), len: it.len() }
    Client, |_| {}
    Device, |it| { index: it.index(), name: it.properties().name }
    Event, |it| { device: it.device().index() }
    Kernel, |it| { name: it.info().name }
    Module, |it| { kernels: Vec::from_iter(it.info().kernels.iter().map(|kernel| &kernel.name)) }
    PrivateDaemon, |it| { address: it.address() }
    Session, |it| { devices: Vec::from_iter(it.devices()) }
    Stream, |it| { device: it.device().index(), handle: it.handle() }
    TypedKernel<P: Parameters>, |it| { name: it.untyped().info().name }
}
