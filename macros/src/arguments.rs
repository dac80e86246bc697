//! Moves a function's arguments into its future.
//!
//! An `async move` block captures only the variables, and the fields, that it names. An `async fn` captures
//! every argument, but then moves each into a local, and so stores it twice. We name each argument whole and
//! leave it where it was captured.

use crate::function::generated_at;
use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, format_ident, quote};
use syn::spanned::Spanned;
use syn::{Attribute, FnArg, Pat, Signature, parse_quote};

/// The statements that must open the future's body. Patterns that move there leave `signature`.
pub(crate) fn capture(signature: &mut Signature) -> TokenStream {
    let mut mentions = Vec::new();
    let mut bindings = Vec::new();
    for (index, argument) in signature.inputs.iter_mut().enumerate() {
        match argument {
            FnArg::Receiver(receiver) => mentions.push(mention(&receiver.attrs, receiver.self_token)),
            FnArg::Typed(typed) => {
                let names = names_of_all_parts(&typed.pat).unwrap_or_else(|| {
                    let name = format_ident!("argument_{index}", span = generated_at(typed.pat.span()));
                    let pattern = std::mem::replace(&mut *typed.pat, parse_quote!(#name));
                    if borrows_mutably(&pattern) {
                        *typed.pat = parse_quote!(mut #name);
                    }
                    let attributes = &typed.attrs;
                    bindings.push(quote!(#(#attributes)* let #pattern = #name;));
                    vec![name]
                });
                mentions.extend(names.iter().map(|name| mention(&typed.attrs, name)));
            }
        }
    }
    // Captures drop in the order of their first mention, and arguments should drop last to first.
    mentions.reverse();
    quote!(#(#mentions)* #(#bindings)*)
}

fn mention(attributes: &[Attribute], name: impl ToTokens) -> TokenStream {
    let conditions = attributes.iter().filter(|attribute| attribute.path().is_ident("cfg"));
    quote!(#(#conditions)* let _ = &#name;)
}

/// The names that `pattern` binds, if between them they own everything in the argument that needs dropping.
fn names_of_all_parts(pattern: &Pat) -> Option<Vec<Ident>> {
    let parts = match pattern {
        Pat::Ident(plain) if plain.by_ref.is_none() && plain.subpat.is_none() => {
            return Some(vec![plain.ident.clone()]);
        }
        Pat::Paren(inner) => return names_of_all_parts(&inner.pat),
        Pat::Tuple(tuple) => &tuple.elems,
        Pat::Slice(array) => &array.elems,
        _ => return None,
    };
    parts.iter().map(names_of_all_parts).collect::<Option<Vec<_>>>().map(|names| names.concat())
}

fn borrows_mutably(pattern: &Pat) -> bool {
    struct Search(bool);
    impl syn::visit_mut::VisitMut for Search {
        fn visit_pat_ident_mut(&mut self, binding: &mut syn::PatIdent) {
            self.0 |= binding.by_ref.is_some() && binding.mutability.is_some();
            syn::visit_mut::visit_pat_ident_mut(self, binding);
        }
    }
    let mut search = Search(false);
    syn::visit_mut::VisitMut::visit_pat_mut(&mut search, &mut pattern.clone());
    search.0
}
