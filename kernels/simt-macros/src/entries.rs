//! Writes a kernel's entries, one for each instance and each machine.

use crate::options::{Options, members};
use crate::{branches, launcher};
use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote};
use syn::{Error, FieldsNamed, FnArg, GenericParam, Ident, ItemFn, Pat, Result, Type, parse_quote};

pub fn expand(options: &Options, function: &ItemFn) -> Result<TokenStream> {
    let not_generic = [Vec::new()];
    let instances = if options.types.is_empty() { &not_generic[..] } else { &options.types };
    let entries = instances.iter().map(|generics| instance(options, function, generics));
    let (on_gpu, on_host): (Vec<_>, Vec<_>) = entries.collect::<Result<_>>()?;

    let (name, visibility, count) = (&function.sig.ident, &function.vis, instances.len());
    let (list, doc) = (format_ident!("{}", name.to_string().to_uppercase()), format!("The instances of `{name}`."));
    let launcher = launcher::expand(function, &parameters(options, function)?, instances, &list)?;
    let marked = branches::marked(function);
    Ok(quote! {
        #[cfg(target_arch = "nvptx64")]
        #[inline(always)]
        #function

        #[cfg(not(target_arch = "nvptx64"))]
        #[inline(always)]
        #marked

        #(#[cfg(target_arch = "nvptx64")] #on_gpu)*

        #[doc = #doc]
        #[cfg(not(target_arch = "nvptx64"))]
        #visibility static #list: [::simt::launch::Kernel; #count] = [#(#on_host),*];

        #launcher
    })
}

/// One instance's PTX entry, and its description for the host.
fn instance(options: &Options, function: &ItemFn, generics: &[TokenStream]) -> Result<(TokenStream, TokenStream)> {
    let name = &function.sig.ident;
    let (Some(block), Some(tile)) = (&options.block, &options.tile) else {
        return Err(Error::new(
            name.span(),
            "a kernel needs its threads and its tile, as in `#[kernel(block = 256, tile = (1, 256))]`",
        ));
    };
    let block = members(block);
    let (x, y) = (&block[0], block.get(1).cloned().unwrap_or(quote!(1)));
    let resident = options.resident_blocks.as_ref().map_or(quote!(1), ToTokens::to_token_stream);
    let barriers = options.barriers.as_ref().map(|count| quote!(::simt::declare_barriers::<{ #count }>();));
    let arch = options.arch.clone().unwrap_or(format_ident!("Sm75"));
    let feature = arch.to_string().replace("Sm", "sm_");
    let cluster = options.cluster.as_ref().map_or(quote!(1), ToTokens::to_token_stream);
    if options.cluster.is_some() && arch != "Sm90a" {
        return Err(Error::new(name.span(), "a kernel with `cluster = ...` needs `arch = Sm90a`"));
    }
    let local_memory = options.local_memory.as_ref().map_or(quote!(false), ToTokens::to_token_stream);

    let entry_name = generics.iter().fold(name.to_string(), |name, argument| format!("{name}_{argument}"));
    let bindings = bind_generics(function, generics)?;
    let Parameters { names, fields, types, arguments, shared_bytes, shared_names, .. } = parameters(options, function)?;
    let call = quote!(#name::<#(#generics),*>(#(#arguments),*));

    let on_gpu = quote! {
        const _: () = {
            #bindings
            // What the options name must count as used, even where the entry is left out.
            const _: [(usize, usize); 3] = [#tile, (#x, #y), (#cluster, 1)];
            #[cfg(target_feature = #feature)]
            #[unsafe(export_name = #entry_name)]
            unsafe extern "ptx-kernel" fn __entry(#(#names: #types),*) {
                // SAFETY: the driver enforces the declared block, and the launch provides `shared_bytes`.
                unsafe {
                    ::simt::declare_kernel::<{ #x }, { #y }, { #resident }>();
                    #barriers
                    ::simt::declare_options::<{ #cluster }, { #local_memory }>();
                    #call
                }
            }
        };
    };
    let on_host = quote! {{
        #bindings
        ::simt::launch::Kernel {
            name: #entry_name,
            arch: ::simt::launch::Arch::#arch,
            block: (#x, #y),
            tile: #tile,
            resident_blocks: #resident,
            shared_bytes: #shared_bytes,
            cluster: #cluster,
            bindings: ::simt::launch::Binding::checked(&[#(<#types as ::simt::launch::Argument>::BINDING),*]),
            parameters: &[#(<#types as ::simt::launch::Argument>::PARAMETER),*],
            floats: &[#(<#types as ::simt::launch::Argument>::FLOAT),*],
            names: ::simt::launch::Names { parameters: &[#(::core::stringify!(#fields)),*], shared: &[#(#shared_names),*] },
            // SAFETY: the caller of `emulate` promises the arguments, and the emulator provides `shared_bytes`.
            entry: |mut words| unsafe {
                #(let #names = <#types as ::simt::launch::Argument>::take(&mut words);)*
                ::simt::launch::with_hardware_fma(#[inline(always)] || #call)
            },
        }
    }};
    Ok((on_gpu, on_host))
}

/// Items that give the generic parameters their values, so that the function's own types can be quoted as they are.
pub fn bind_generics(function: &ItemFn, arguments: &[TokenStream]) -> Result<TokenStream> {
    let parameters = &function.sig.generics.params;
    if parameters.len() != arguments.len() {
        return Err(Error::new_spanned(&function.sig, "`types = [...]` must give a value to each generic parameter"));
    }
    let bind = |(parameter, value): (&GenericParam, &TokenStream)| match parameter {
        GenericParam::Type(syn::TypeParam { ident, .. }) => Ok(quote!(type #ident = #value;)),
        GenericParam::Const(syn::ConstParam { ident, ty, .. }) => Ok(quote!(const #ident: #ty = #value;)),
        GenericParam::Lifetime(lifetime) => Err(Error::new_spanned(
            lifetime,
            "a kernel has no lifetimes: take `Global` or `GlobalMut` in place of a reference",
        )),
    };
    parameters.iter().zip(arguments).map(bind).collect()
}

#[derive(Default)]
pub struct Parameters<'a> {
    /// The names that an entry gives to the parameters that the host passes.
    names: Vec<Ident>,
    /// The names that the function itself gives to those parameters.
    pub fields: Vec<Ident>,
    /// The fields of the struct of arguments. A group is one of these, and has several of the host's parameters.
    pub members: Vec<Member<'a>>,
    /// The types in which a launch passes them.
    pub types: Vec<Type>,
    /// The arguments of the call: the host's parameters, and the shared tiles.
    arguments: Vec<TokenStream>,
    shared_bytes: TokenStream,
    /// A `SharedName` for each parameter that lies in shared memory.
    shared_names: Vec<TokenStream>,
}

/// A parameter that the host passes, as the function declares it.
pub struct Member<'a> {
    pub name: Ident,
    pub declared: &'a Type,
    /// Its position among the parameters of the entry. A group has none.
    pub position: Option<usize>,
}

impl<'a> Parameters<'a> {
    /// The fields of a group, as if they were the parameters of a kernel.
    pub fn of_group(fields: &'a FieldsNamed) -> Self {
        let mut all = Self::default();
        for (name, declared) in named(fields) {
            all.members.push(Member { name: name.clone(), declared, position: Some(all.names.len()) });
            all.pass(name.clone(), declared);
        }
        all
    }

    /// Adds a parameter that the host passes, and returns the expression that gives its value in the entry.
    fn pass(&mut self, own_name: Ident, ty: &Type) -> TokenStream {
        let name = format_ident!("argument_{}", self.names.len());
        let (passed, argument) = match () {
            () if is_one_of(ty, &["bool"]) => (parse_quote!(u64), quote!(#name != 0)),
            () if is_one_of(ty, &["usize"]) => (parse_quote!(u64), quote!(#name as usize)),
            () => (Type::clone(ty), quote!(#name)),
        };
        self.fields.push(own_name);
        self.names.push(name);
        self.types.push(passed);
        argument
    }
}

fn named(fields: &FieldsNamed) -> impl Iterator<Item = (&Ident, &Type)> {
    fields.named.iter().filter_map(|field| Some((field.ident.as_ref()?, &field.ty)))
}

fn parameters<'a>(options: &Options, function: &'a ItemFn) -> Result<Parameters<'a>> {
    let mut all = Parameters { shared_bytes: quote!(0), ..Default::default() };
    for (position, input) in function.sig.inputs.iter().enumerate() {
        let FnArg::Typed(syn::PatType { pat, ty, .. }) = input else {
            return Err(Error::new_spanned(input, "a kernel has no `self`: make it a free function"));
        };
        let name = format_ident!("argument_{position}");
        let own_name = if let Pat::Ident(pattern) = &**pat { &pattern.ident } else { &name };
        if is_one_of(
            ty,
            &["Shared", "SharedStages", "SharedSwizzled", "SharedBarrier", "SharedPanel", "SharedPipeline"],
        ) {
            let offset = &all.shared_bytes;
            let sizes =
                if is_one_of(ty, &["Shared"]) { quote!(Some(<#ty>::ELEMENT_AND_ROW_BYTES)) } else { quote!(None) };
            all.shared_names.push(quote!(::simt::launch::SharedName {
                name: ::core::stringify!(#own_name),
                offset: #offset,
                element_and_row_bytes: ::core::option::Option::#sizes,
            }));
            all.arguments.push(quote!(<#ty>::at_offset(#offset)));
            all.shared_bytes = quote!(#offset + <#ty>::BYTES);
        } else if let Some(group) = options.groups.iter().find(|group| is_one_of(ty, &[&group.name.to_string()])) {
            all.members.push(Member { name: own_name.clone(), declared: ty, position: None });
            let (fields, values): (Vec<_>, Vec<_>) = named(&group.fields)
                .map(|(field, ty)| (field, all.pass(format_ident!("{own_name}_{field}"), ty)))
                .unzip();
            all.arguments.push(quote!(#ty { #(#fields: #values),* }));
        } else {
            all.members.push(Member { name: own_name.clone(), declared: ty, position: Some(all.names.len()) });
            let argument = all.pass(own_name.clone(), ty);
            all.arguments.push(argument);
        }
    }
    Ok(all)
}

pub fn is_one_of(ty: &Type, names: &[&str]) -> bool {
    let Type::Path(path) = ty else { return false };
    path.path.segments.last().is_some_and(|last| names.iter().any(|name| last.ident == name))
}
