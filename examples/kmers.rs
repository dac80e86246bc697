//! Counts the k-mers of a FASTA file with a counting set. Each rank reads its share of the file.

#[path = "cluster/mod.rs"]
mod cluster;
#[path = "common/mod.rs"]
mod common;

use cluster::Report;
use serrano::dist::{CountingSet, Error, Rank};

const HELP: &str = "\
Usage: kmers FILE [--k K] [--ranks N]

Counts the runs of K bases (A, C, G or T, in either case) in a FASTA file, and prints the ten most frequent.
K is from 1 to 32 (default: 21).\n";

fn main() -> std::process::ExitCode {
    common::main(&[HELP, cluster::OPTIONS], |mut args, out| {
        let (ranks, k) = (cluster::from_args(&mut args)?, cluster::scale(&mut args, "--k", 1..=32)?);
        let path = args.operand()?.ok_or(common::Failure::Usage("give a FILE".into()))?;
        cluster::run(&ranks, out, |rank| kmers(rank, path.as_ref(), k.unwrap_or(21) as usize))
    })
}

async fn kmers(rank: Rank, path: &std::path::Path, k: usize) -> Result<Report, Error> {
    // Bases are 0 to 3. Any other letter is 4, and so is a record's title, so that no k-mer spans two records.
    let code = |letter: u8| b"ACGT".iter().position(|&base| base == letter & !0x20).unwrap_or(4) as u8;
    let (mut lines, mut codes) = (rank.lines([path]).await?.lossy(), Vec::new());
    while let Some(line) = lines.next().transpose()? {
        match line.trim().as_bytes() {
            [b'>' | b';', ..] => codes.push(4),
            text if text.iter().all(u8::is_ascii_alphabetic) => codes.extend(text.iter().copied().map(code)),
            _ => return Err(lines.error("a FASTA line is a title after `>`, or only letters")),
        }
    }
    // A k-mer that starts here may end in the shares of later ranks.
    let heads = rank.all_gather(codes[..codes.len().min(k - 1)].to_vec()).await;
    codes.extend(heads[rank.id() + 1..].iter().flatten().take(k - 1));

    let counts = CountingSet::counting(&rank, "k-mers");
    rank.epoch(async |epoch| {
        for kmer in codes.windows(k) {
            if !kmer.contains(&4) {
                counts
                    .update(&epoch, kmer.iter().fold(0, |bits, &base| bits << 2 | u64::from(base)), 1)
                    .await;
            }
        }
        Ok(())
    })
    .await?;

    let spell = |bits: u64| {
        String::from_iter((0..k).rev().map(|at| b"ACGT"[(bits >> (2 * at)) as usize & 3] as char))
    };
    let mut text = format!("distinct: {}", counts.len().await);
    text.extend(counts.top(10).await.iter().map(|&(kmer, count)| format!("\n{count} {}", spell(kmer))));
    Ok(Report { text, errors: 0 })
}
