//! The `#[kernel]` attribute. Use it through `simt`.

mod branches;
mod entries;
mod groups;
mod launcher;
mod options;

use proc_macro::TokenStream;

/// Makes a function a kernel. On the GPU, each instance of the function becomes a PTX entry. For a function `add_rows`,
/// the host gets these items:
///
/// | Item | Is |
/// |---|---|
/// | `AddRowsArguments { .. }` | the arguments of a launch, with a field for each parameter that the host passes |
/// | `ADD_ROWS::instance()`, `ADD_ROWS::<f32, 4>::instance()` | the instance with these generic arguments. One that `types` does not list fails to compile |
/// | `ADD_ROWS::for_element_size(bytes)` | the instances for an element type that is known only at run time |
/// | `ADD_ROWS::instances()` | every instance |
/// | `ADD_ROWS` | a static `[Kernel; N]`, which describes every instance without the type of its arguments |
///
/// The host passes the parameters of the types `Global`, `GlobalMut`, `Constant`, `Texture`, `TensorMap`, `TensorMapMut`,
/// `u64`, `usize`, `bool`, `f32` and `f64`. A launch passes a `usize` or a `bool` as a `u64`. Parameters of the types
/// `Shared`, `SharedStages`, `SharedSwizzled`, `SharedPanel`, `SharedPipeline` and `SharedBarrier` are laid out in the block's
/// shared memory.
/// A parameter that is marked `#[group]` is a struct of such parameters: see [`macro@group`].
///
/// | Option | Meaning |
/// |---|---|
/// | `block = 256`, `block = (32, 8)` | `blockDim`: the threads of a thread block |
/// | `tile = (64, 64)` | the rows and columns that one block covers: of the result or, in a reduction, of the input |
/// | `types = [u32, u64]`, `types = [(f32, 4), (f64, 2)]` | the generic arguments of each instance: PTX has no generics |
/// | `resident_blocks = 2` | the occupancy, as in `__launch_bounds__`: limits the registers, so that this many thread blocks fit on a multiprocessor |
/// | `arch = Sm80` | the oldest PTX that has the kernel |
/// | `barriers = 2` | rarely needed: the PTX must hold exactly this many barriers, in place of the build's check for divergent ones |
/// | `cluster = 8` | `__cluster_dims__`: the thread blocks of a cluster, at most 8. It needs `arch = Sm90a` |
/// | `local_memory = true` | lets the kernel keep an array in local memory, which the build otherwise refuses |
#[proc_macro_attribute]
pub fn kernel(arguments: TokenStream, item: TokenStream) -> TokenStream {
    let mut function = syn::parse_macro_input!(item as syn::ItemFn);
    if let Some(group) = groups::take_next(&mut function) {
        let arguments = proc_macro2::TokenStream::from(arguments);
        return quote::quote!(#group! { (#arguments) #function }).into();
    }
    let mut options = options::Options::default();
    let parser = syn::meta::parser(|option| options.parse(option));
    syn::parse_macro_input!(arguments with parser);
    entries::expand(&options, &function).unwrap_or_else(syn::Error::into_compile_error).into()
}

/// Makes a struct a *group* of parameters, which the kernels of the same crate can take under one name.
///
/// Each field is of a type that the host passes. A kernel marks such a parameter with `#[group]`, and its module must
/// import the types of the fields too. For a struct `Scaling`, the host passes a `ScalingArguments` with the same fields.
#[proc_macro_attribute]
pub fn group(_: TokenStream, item: TokenStream) -> TokenStream {
    groups::expand(&syn::parse_macro_input!(item)).unwrap_or_else(syn::Error::into_compile_error).into()
}
