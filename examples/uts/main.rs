//! Unbalanced Tree Search: counts the nodes of a tree whose shape defeats any division made in advance.

#[path = "../common/mod.rs"]
mod common;
mod tree;

use common::{Args, Failure};
use std::io::Write;
use std::process::ExitCode;
use tree::{Shape, Summary, Tree};

const HELP: &str = "\
Usage: uts [T1 | T3]
       uts binomial --b B --q Q --m M [--seed S]
       uts geometric --b B --d D [--shape fixed|linear] [--seed S]

Prints the nodes, the depth and the leaves of a tree (default: T1).

  --b B            the root's children (binomial), or their expected number (geometric)
  --q Q, --m M     any other node of a binomial tree has M children with probability Q;
                   the tree may be infinite if Q times M exceeds 1
  --d D            the depth at which a geometric tree ends
  --shape NAME     whether its branching stays fixed (default) or falls linearly to zero
  --seed S         the root's seed (default: 0)";

fn main() -> ExitCode {
    common::main(&[HELP, common::POOL_OPTIONS], uts)
}

fn uts(mut args: Args, out: &mut dyn Write) -> common::Result {
    let runtime = args.runtime()?;
    let tree = choose_tree(args)?;
    let Summary { nodes, depth, leaves } =
        common::timed(&runtime, || runtime.run(|cx| tree::search(cx, &tree, tree.root())));
    Ok(writeln!(out, "nodes: {nodes}\ndepth: {depth}\nleaves: {leaves}")?)
}

fn choose_tree(mut args: Args) -> common::Result<Tree> {
    let refuse = |mistake: &str| Err(Failure::Usage(mistake.into()));
    let branching: Option<f64> = args.option("--b")?;
    let seed = args.option("--seed")?;
    let binomial = (args.option("--q")?, args.option("--m")?);
    let geometric = (args.option("--d")?, args.option::<String>("--shape")?);
    let name = args.parsed_operand::<String>("the tree")?.unwrap_or("T1".into()).to_lowercase();

    let shape = match (name.as_str(), binomial, geometric) {
        ("t1" | "t3", (None, None), (None, None)) if branching.is_none() && seed.is_none() => {
            return Ok(if name == "t1" { tree::T1 } else { tree::T3 });
        }
        ("t1" | "t3", ..) => {
            return refuse("parameters describe a `binomial` or `geometric` tree; say which");
        }
        ("binomial", (Some(probability), Some(children)), (None, None)) => {
            if !(0.0..1.0).contains(&probability) {
                return refuse("--q must be at least 0 and less than 1");
            }
            Shape::Binomial { probability, children }
        }
        ("binomial", ..) => return refuse("a binomial tree needs --q and --m, and has no --d or --shape"),
        ("geometric", (None, None), (Some(depth), shape)) => match shape.as_deref() {
            None | Some("fixed") => Shape::Fixed { depth },
            Some("linear") => Shape::Linear { depth },
            Some(_) => return refuse("--shape must be fixed or linear"),
        },
        ("geometric", ..) => return refuse("a geometric tree needs --d, and has no --q or --m"),
        _ => return refuse("the tree must be T1, T3, binomial or geometric"),
    };
    match branching.filter(|branching| (0.0..=f64::from(u32::MAX)).contains(branching)) {
        Some(branching) => Ok(Tree { shape, branching, seed: seed.unwrap_or(0) }),
        None => refuse("this tree needs --b, from 0 to 4294967295"),
    }
}
