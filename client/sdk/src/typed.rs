//! Kernels whose parameters the compiler knows.

use std::marker::PhantomData;

use crate::{Argument, Kernel, Launch, Op, Stream};

/// A kernel with its parameters' types, from [`Kernel::typed`]. A `Buffer<T>` stands for a `T *`.
///
/// The types are stated once, and the compiler holds every launch to them. They are compared with the PTX at each
/// launch, as far as that tells: it does not say what a pointer points at.
///
/// ```no_run
/// use simgpu::{Buffer, Launch, Op, Stream, TypedKernel};
///
/// // __global__ void scale(float by, float *x)
/// type Scale = TypedKernel<(f32, Buffer<f32>)>;
///
/// fn double(scale: &Scale, stream: &Stream, x: &Buffer<f32>) -> simgpu::Result<()> {
///     scale.launch(stream, Launch::new(1, 32), (&2.0, x)).wait()
/// }
/// ```
///
/// A buffer of another type does not compile:
///
/// ```compile_fail,E0308
/// # use simgpu::{Buffer, Launch, Op, Stream, TypedKernel};
/// fn double(scale: &TypedKernel<(f32, Buffer<f32>)>, stream: &Stream, x: &Buffer<f64>) -> simgpu::Result<()> {
///     scale.launch(stream, Launch::new(1, 32), (&2.0, x)).wait()
/// }
/// ```
///
/// Nor does a missing argument:
///
/// ```compile_fail,E0308
/// # use simgpu::{Buffer, Launch, Op, Stream, TypedKernel};
/// fn double(scale: &TypedKernel<(f32, Buffer<f32>)>, stream: &Stream, x: &Buffer<f32>) -> simgpu::Result<()> {
///     scale.launch(stream, Launch::new(1, 32), (x,)).wait()
/// }
/// ```
pub struct TypedKernel<P>(Kernel, PhantomData<fn(P)>);

impl Kernel {
    /// States its parameters' types, as a tuple.
    pub fn typed<P: Parameters>(self) -> TypedKernel<P> {
        TypedKernel(self, PhantomData)
    }
}

impl<P: Parameters> TypedKernel<P> {
    /// Queues the kernel, as [`Stream::launch`] does.
    pub fn launch<'a>(&'a self, stream: &'a Stream, launch: Launch, arguments: P::Arguments<'a>) -> impl Op<()> {
        stream.session().op(async move { stream.launch(&self.0, launch, P::list(arguments).as_ref()).await })
    }

    /// The kernel itself.
    pub fn untyped(&self) -> &Kernel {
        &self.0
    }
}

impl<P> Clone for TypedKernel<P> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), PhantomData)
    }
}

/// A tuple of from 1 to 16 [`Argument`] types.
pub trait Parameters: 'static {
    /// A tuple of references to them.
    type Arguments<'a>: Send;

    #[doc(hidden)]
    fn list<'a>(arguments: Self::Arguments<'a>) -> impl AsRef<[&'a dyn Argument]> + Send;
}

macro_rules! tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<$first: Argument + 'static, $($rest: Argument + 'static),*> Parameters for ($first, $($rest),*) {
            type Arguments<'a> = (&'a $first, $(&'a $rest),*);

            #[expect(non_snake_case)]
            fn list<'a>(($first, $($rest),*): Self::Arguments<'a>) -> impl AsRef<[&'a dyn Argument]> + Send {
                [$first as &dyn Argument, $($rest),*]
            }
        }
        tuples!($($rest)*);
    };
}

tuples!(A B C D E F G H I J K L M N O P);
