//! Which auto traits each public type has.

use rayon_core::*;
use std::marker::PhantomData;
use std::panic::{RefUnwindSafe, UnwindSafe};

/// An inherent constant hides a trait's, but exists only where its bound holds.
macro_rules! has {
    ($type:ty: $trait:path) => {{
        struct Probe<T>(PhantomData<T>);
        #[allow(dead_code)]
        trait Lacks {
            const HAS: bool = false;
        }
        impl<T> Lacks for Probe<T> {}
        #[allow(dead_code)]
        impl<T: $trait> Probe<T> {
            const HAS: bool = true;
        }
        format!("{}{}", if Probe::<$type>::HAS { "" } else { "!" }, stringify!($trait))
    }};
}

macro_rules! list {
    ($($type:ty),+) => {$(
        let traits = [
            has!($type: Send),
            has!($type: Sync),
            has!($type: Unpin),
            has!($type: UnwindSafe),
            has!($type: RefUnwindSafe),
            has!($type: std::fmt::Debug),
        ];
        println!("{}: {}", stringify!($type), traits.join(" "));
    )+};
}

#[expect(deprecated)]
pub fn list() {
    list!(BroadcastContext<'static>, Configuration, FnContext, Scope<'static>, ScopeFifo<'static>);
    list!(ThreadBuilder, ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder, Yield);
}
