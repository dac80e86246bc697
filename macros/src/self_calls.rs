//! Boxes the calls through which a future would contain itself.

use crate::function::generated_at;
use quote::ToTokens;
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{Block, Expr, ExprAwait, Item, Macro, Path, Signature, Token, parse_quote_spanned};

/// Boxes each call in `body` that has the function's own name and is awaited on the spot.
pub(crate) fn box_awaited(signature: &Signature, body: &mut Block) {
    SelfCalls { signature, boxed: 0 }.visit_block_mut(body);
}

struct SelfCalls<'a> {
    signature: &'a Signature,
    boxed: usize,
}

impl SelfCalls<'_> {
    fn is_self_call(&self, expression: &Expr) -> bool {
        match expression {
            Expr::Call(call) => matches!(&*call.func, Expr::Path(callee) if self.may_name_self(&callee.path)),
            Expr::MethodCall(call) => {
                self.signature.receiver().is_some() && call.method == self.signature.ident
            }
            Expr::Paren(inner) => self.is_self_call(&inner.expr),
            Expr::Group(inner) => self.is_self_call(&inner.expr),
            _ => false,
        }
    }

    /// True of `read`, `Self::read` and `crate::files::read` within a `read`, but not of `fs::read`.
    fn may_name_self(&self, path: &Path) -> bool {
        let names: Vec<String> = path.segments.iter().map(|segment| segment.ident.to_string()).collect();
        let in_reach = match names.as_slice() {
            [first, ..] if ["self", "super", "crate"].contains(&first.as_str()) => true,
            [.., owner, _] => owner.starts_with(char::is_uppercase),
            _ => true,
        };
        in_reach && names.last().is_some_and(|name| self.signature.ident == name)
    }
}

impl VisitMut for SelfCalls<'_> {
    fn visit_expr_await_mut(&mut self, awaited: &mut ExprAwait) {
        visit_mut::visit_expr_await_mut(self, awaited);
        let call = &awaited.base;
        if self.is_self_call(call) {
            *awaited.base = parse_quote_spanned!(generated_at(call.span())=> ::serrano::__recurse(#call));
            self.boxed += 1;
        }
    }

    /// Reaches into macros whose input is a list of expressions, such as `assert_eq!` and `format!`.
    fn visit_macro_mut(&mut self, invocation: &mut Macro) {
        if let Ok(mut input) = invocation.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated) {
            let before = self.boxed;
            input.iter_mut().for_each(|expression| self.visit_expr_mut(expression));
            if self.boxed > before {
                invocation.tokens = input.into_token_stream();
            }
        }
    }

    /// A nested item is no part of this future.
    fn visit_item_mut(&mut self, _: &mut Item) {}
}
