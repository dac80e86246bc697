//! `#[main]` and `#[test]`: a plain function that runs the `async` one on a pool.

use crate::function::{AsyncFunction, generated_at, within};
use proc_macro2::{Ident, TokenStream};
use quote::{quote, quote_spanned};
use syn::parse::Parser;
use syn::{Error, Expr, ExprLit, FnArg, Lit, LitStr, Result, ReturnType, Signature, Type};

/// Each policy's name in an option, and in `serrano::Policy`.
const POLICIES: [(&str, &str); 4] = [
    ("adaptive", "Adaptive"),
    ("help-first", "HelpFirst"),
    ("work-first", "WorkFirst"),
    ("work-sharing", "WorkSharing"),
];

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Main,
    Test,
}

pub(crate) fn expand(kind: Kind, options: TokenStream, item: TokenStream) -> Result<TokenStream> {
    let attribute = if kind == Kind::Main { "main" } else { "test" };
    let Options { settings, runs } = parse_options(kind, options)?;
    let AsyncFunction { outer_attributes, inner_attributes, visibility, signature, body } =
        AsyncFunction::parse(attribute, item)?;
    check(attribute, &signature)?;
    let name = &signature.ident;
    let body = body.ok_or_else(|| Error::new(name.span(), "this function needs a body"))?;
    if let Some(second) = outer_attributes.iter().find(|other| other.path().is_ident("test")) {
        return Err(Error::new_spanned(second, format!("remove this; `#[serrano::{attribute}]` is enough")));
    }

    let at_name = generated_at(name.span());
    let token = signature.inputs.first().map(|_| quote_spanned!(at_name=> _cx));
    let call = quote_spanned!(at_name=> #name(#token));
    let fn_token = signature.fn_token;
    if let Some(runs) = runs {
        let explore = quote_spanned!(at_name=> ::serrano::testing::__explore_test(#runs, |_cx| #call));
        let wrapper = within(body.brace_token, quote!(#(#inner_attributes)* #signature #body #explore));
        return Ok(
            quote!(#[::core::prelude::v1::test] #(#outer_attributes)* #visibility #fn_token #name() #wrapper),
        );
    }
    let (output, root) = if (kind == Kind::Test || name == "main") && !returns_unit(&signature) {
        // Reporting on the worker admits results that are not `Send`, such as `Box<dyn Error>`.
        let report =
            quote_spanned!(at_name=> async move { ::std::process::Termination::report(#call.await) });
        (quote!(-> ::std::process::ExitCode), report)
    } else {
        let output = &signature.output;
        (quote!(#output), call)
    };
    let run = if kind == Kind::Main && settings.is_empty() {
        quote_spanned!(at_name=> ::serrano::run)
    } else {
        quote_spanned! {at_name=>
            ::serrano::Runtime::builder()
                #settings
                .build()
                .unwrap_or_else(|error| ::core::panic!("cannot start the runtime: {}", error))
                .run
        }
    };
    let test = (kind == Kind::Test).then(|| quote!(#[::core::prelude::v1::test]));
    let wrapper = quote_spanned!(at_name=> #(#inner_attributes)* #signature #body #run(|_cx| #root));
    let wrapper = within(body.brace_token, wrapper);
    Ok(quote!(#test #(#outer_attributes)* #visibility #fn_token #name() #output #wrapper))
}

fn returns_unit(signature: &Signature) -> bool {
    match &signature.output {
        ReturnType::Default => true,
        ReturnType::Type(_, output) => matches!(&**output, Type::Tuple(tuple) if tuple.elems.is_empty()),
    }
}

fn check(attribute: &str, signature: &Signature) -> Result<()> {
    let generics = &signature.generics;
    if generics.lifetimes().count() < generics.params.len() {
        let message = format!("a `#[serrano::{attribute}]` function cannot be generic");
        return Err(Error::new_spanned(generics, message));
    }
    let is_token = |argument: &FnArg| matches!(argument, FnArg::Typed(typed) if matches!(*typed.ty, Type::Path(_) | Type::Group(_)));
    match signature.inputs.iter().enumerate().find(|(index, argument)| *index > 0 || !is_token(argument)) {
        Some((_, extra)) => Err(Error::new_spanned(
            extra,
            format!("a `#[serrano::{attribute}]` function takes either nothing or `cx: Cx<'_>`"),
        )),
        None => Ok(()),
    }
}

struct Options {
    /// Calls on the runtime's builder.
    settings: TokenStream,
    /// How many seeded schedules to explore, in place of one run on a pool.
    runs: Option<TokenStream>,
}

fn parse_options(kind: Kind, options: TokenStream) -> Result<Options> {
    let (mut workers, mut policy, mut runs) = (None, None, None);
    let parser = syn::meta::parser(|option| {
        let earlier = if option.path.is_ident("workers") {
            workers.replace(workers_call(option.value()?.parse()?)?)
        } else if option.path.is_ident("policy") {
            policy.replace(policy_call(&option.value()?.parse()?)?)
        } else if option.path.is_ident("explore") && kind == Kind::Test {
            runs.replace(positive("explore", option.value()?.parse()?)?)
        } else {
            let for_tests = if kind == Kind::Test { ", or else `explore = RUNS`" } else { "" };
            return Err(option.error(format!(
                "unknown option; there are `workers = N` and `policy = \"NAME\"`{for_tests}"
            )));
        };
        earlier.map_or(Ok(()), |_| Err(Error::new_spanned(&option.path, "this option is given twice")))
    });
    parser.parse2(options)?;
    let settings = quote!(#workers #policy);
    if runs.is_some() && !settings.is_empty() {
        return Err(Error::new_spanned(runs, "`explore` uses no pool, so remove `workers` and `policy`"));
    }
    Ok(Options { settings, runs })
}

fn workers_call(count: Expr) -> Result<TokenStream> {
    positive("workers", count).map(|count| quote!(.workers(#count)))
}

fn positive(option: &str, count: Expr) -> Result<TokenStream> {
    let is_positive = |literal: &Lit| matches!(literal, Lit::Int(number) if number.base10_digits() != "0");
    match &count {
        Expr::Lit(ExprLit { lit, .. }) if !is_positive(lit) => {
            Err(Error::new(lit.span(), format!("`{option}` must be a whole number, at least 1")))
        }
        _ => Ok(quote!(#count)),
    }
}

fn policy_call(name: &LitStr) -> Result<TokenStream> {
    let Some((_, variant)) = POLICIES.iter().find(|(known, _)| *known == name.value()) else {
        let known = POLICIES.map(|(known, _)| format!("{known:?}")).join(", ");
        return Err(Error::new(name.span(), format!("unknown policy; choose from {known}")));
    };
    let variant = Ident::new(variant, name.span());
    Ok(quote!(.policy(::serrano::Policy::#variant)))
}
