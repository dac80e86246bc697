//! `#[task]`: from `async fn f() -> T` to `fn f() -> impl Future<Output = T> + Send`.

use crate::base_case::{self, BaseCase};
use crate::function::{AsyncFunction, generated_at, within};
use crate::{arguments, self_calls};
use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{Error, Result, ReturnType, Type, parse_quote, parse_quote_spanned};

pub(crate) fn expand(options: TokenStream, item: TokenStream) -> Result<TokenStream> {
    if !options.is_empty() {
        return Err(Error::new_spanned(options, "`#[serrano::task]` takes no options"));
    }
    let AsyncFunction { outer_attributes, inner_attributes, visibility, mut signature, body } =
        AsyncFunction::parse("task", item)?;
    let output = match &signature.output {
        ReturnType::Default => parse_quote!(()),
        ReturnType::Type(_, output) => (**output).clone(),
    };
    if let Type::Never(never) = output {
        let message = "a future's output cannot be written `!`; return `std::convert::Infallible`";
        return Err(Error::new_spanned(never, message));
    }

    // With our span the return type captures every lifetime, whatever the user's edition.
    let at_name = generated_at(signature.ident.span());
    signature.asyncness = None;
    signature.output = parse_quote_spanned!(at_name=> -> impl ::core::future::Future<Output = #output> + ::core::marker::Send);
    let Some(mut body) = body else {
        return Ok(quote!(#(#outer_attributes)* #visibility #signature;));
    };

    self_calls::box_awaited(&signature, &mut body);
    let base_case = base_case::take(&signature, &mut body);
    let captures = arguments::capture(&mut signature);
    let output = without_opaque_types(output);
    let output_hint = hint(&output);
    let statements = &body.stmts;
    let future = within(body.brace_token, quote!(#captures #output_hint #(#statements)*));
    let mut future = quote_spanned!(at_name=> async move #future);
    if let Some(BaseCase { test, value }) = base_case {
        let value = value.unwrap_or_else(|| parse_quote!(()));
        future = quote_spanned! {at_name=>
            ::serrano::__Staged::new(move || {
                if #test {
                    ::core::ops::ControlFlow::<#output, _>::Break(#value)
                } else {
                    ::core::ops::ControlFlow::Continue(#future)
                }
            })
        };
    }
    let body = within(body.brace_token, quote_spanned!(at_name=> #(#inner_attributes)* #future));
    Ok(quote! {
        #(#outer_attributes)*
        #[allow(clippy::manual_async_fn)]
        #visibility #signature #body
    })
}

/// An `async` block takes its type from its first `return`. This one never runs, and gives `?`, `return` and
/// the last expression the declared type to convert to.
fn hint(output: &Type) -> TokenStream {
    quote_spanned! {generated_at(output.span())=>
        if let ::core::option::Option::Some(output) = ::core::option::Option::None::<#output> {
            return output;
        }
    }
}

fn without_opaque_types(mut output: Type) -> Type {
    InferOpaqueTypes.visit_type_mut(&mut output);
    output
}

/// Replaces each `impl Trait`, which an expression cannot name, with `_`.
struct InferOpaqueTypes;

impl VisitMut for InferOpaqueTypes {
    fn visit_type_mut(&mut self, part: &mut Type) {
        match part {
            Type::ImplTrait(_) => *part = parse_quote!(_),
            _ => visit_mut::visit_type_mut(self, part),
        }
    }
}
