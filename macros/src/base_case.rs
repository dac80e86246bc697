//! Takes the base case of a recursion out of its future.
//!
//! Half the calls of a binary recursion are leaves. If the body opens with `if test { return value; }`, whoever polls
//! the future can make that test, and a leaf never enters the state machine. It still happens at the first poll.

use quote::ToTokens;
use syn::{Block, Expr, FnArg, Pat, Signature, Stmt, Type};

pub(crate) struct BaseCase {
    pub(crate) test: Expr,
    /// `None` for a bare `return`.
    pub(crate) value: Option<Expr>,
}

/// Removes the opening `if` from `body`, where that can change neither what compiles nor what runs.
pub(crate) fn take(signature: &Signature, body: &mut Block) -> Option<BaseCase> {
    // Arguments that are never dropped can pass through a closure with no change to their order of drops.
    signature.inputs.iter().all(is_plain_argument).then_some(())?;
    let Stmt::Expr(Expr::If(opening), _) = body.stmts.first()? else { return None };
    let [Stmt::Expr(Expr::Return(exit), _)] = opening.then_branch.stmts.as_slice() else { return None };
    let is_alone = opening.else_branch.is_none() && opening.attrs.is_empty() && exit.attrs.is_empty();
    let case = BaseCase { test: (*opening.cond).clone(), value: exit.expr.as_deref().cloned() };
    // A `Cx` is ours and `Copy` as a rule, but a type of that name might be moved by the test.
    let test = case.test.to_token_stream().to_string();
    let may_move = signature.inputs.iter().filter_map(name_if_cx).any(|name| test.contains(&name));
    (is_alone && !may_move && is_simple(&case.test) && case.value.iter().all(is_simple)).then(|| {
        body.stmts.remove(0);
        case
    })
}

fn name_if_cx(argument: &FnArg) -> Option<String> {
    let FnArg::Typed(typed) = argument else { return None };
    let (Pat::Ident(name), Type::Path(named)) = (&*typed.pat, &*typed.ty) else { return None };
    (named.path.segments.last()?.ident == "Cx").then(|| name.ident.to_string())
}

fn is_plain_argument(argument: &FnArg) -> bool {
    const COPIED: [&str; 17] = [
        "Cx", "bool", "char", "f32", "f64", "i8", "i16", "i32", "i64", "i128", "isize", "u8", "u16", "u32",
        "u64", "u128", "usize",
    ];
    let FnArg::Typed(typed) = argument else { return false };
    let is_named = matches!(&*typed.pat, Pat::Ident(name) if name.by_ref.is_none() && name.subpat.is_none());
    is_named
        && typed.attrs.is_empty()
        && match &*typed.ty {
            // A mutable reference could be moved by the test, or borrowed for good by the value.
            Type::Reference(reference) => reference.mutability.is_none(),
            Type::Path(named) => {
                named.path.segments.last().is_some_and(|last| COPIED.iter().any(|name| last.ident == name))
            }
            _ => false,
        }
}

/// Whether `expression` surely has no `.await`, `?` or `return`, which a closure would change the meaning of.
fn is_simple(expression: &Expr) -> bool {
    match expression {
        Expr::Lit(_) | Expr::Path(_) => true,
        Expr::Binary(binary) => is_simple(&binary.left) && is_simple(&binary.right),
        Expr::Call(call) => is_simple(&call.func) && call.args.iter().all(is_simple),
        Expr::MethodCall(call) => is_simple(&call.receiver) && call.args.iter().all(is_simple),
        Expr::Index(index) => is_simple(&index.expr) && is_simple(&index.index),
        Expr::Tuple(tuple) => tuple.elems.iter().all(is_simple),
        Expr::Cast(cast) => is_simple(&cast.expr),
        Expr::Field(field) => is_simple(&field.base),
        Expr::Paren(inner) => is_simple(&inner.expr),
        Expr::Unary(unary) => is_simple(&unary.expr),
        _ => false,
    }
}
