//! The item under one of our attributes.

use proc_macro2::{Span, TokenStream};
use syn::parse::{ParseStream, Parser};
use syn::token::Brace;
use syn::{Attribute, Block, Error, Result, Signature, Token, Visibility, braced};

/// A free function, a method, or the declaration of a trait's method.
pub(crate) struct AsyncFunction {
    pub(crate) outer_attributes: Vec<Attribute>,
    pub(crate) inner_attributes: Vec<Attribute>,
    pub(crate) visibility: Visibility,
    pub(crate) signature: Signature,
    pub(crate) body: Option<Block>,
}

impl AsyncFunction {
    /// Parses `item`; `attribute` is the macro's name, for error messages.
    pub(crate) fn parse(attribute: &str, item: TokenStream) -> Result<Self> {
        let parser = |input: ParseStream<'_>| {
            let outer_attributes = input.call(Attribute::parse_outer)?;
            let visibility = input.parse()?;
            let start = input.span();
            let signature: Signature = input.parse().map_err(|_| {
                Error::new(start, format!("`#[serrano::{attribute}]` applies only to an `async fn`"))
            })?;
            if signature.asyncness.is_none() {
                let message = format!("`#[serrano::{attribute}]` needs an `async fn`; add `async` here");
                return Err(Error::new(signature.fn_token.span, message));
            }
            let (inner_attributes, body) = parse_body(input)?;
            Ok(Self { outer_attributes, inner_attributes, visibility, signature, body })
        };
        parser.parse2(item)
    }
}

fn parse_body(input: ParseStream<'_>) -> Result<(Vec<Attribute>, Option<Block>)> {
    if input.parse::<Option<Token![;]>>()?.is_some() {
        return Ok((Vec::new(), None));
    }
    let content;
    let brace_token = braced!(content in input);
    let attributes = content.call(Attribute::parse_inner)?;
    Ok((attributes, Some(Block { brace_token, stmts: content.call(Block::parse_within)? })))
}

/// A span for generated code: errors point at `place`, while lints and edition rules treat it as ours.
pub(crate) fn generated_at(place: Span) -> Span {
    Span::mixed_site().located_at(place)
}

/// Wraps `content` in the user's own braces.
pub(crate) fn within(braces: Brace, content: TokenStream) -> TokenStream {
    let mut tokens = TokenStream::new();
    braces.surround(&mut tokens, |inside| inside.extend(content));
    tokens
}
