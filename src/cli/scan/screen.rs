//! Prints what a scan found, on one screen.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::time::UNIX_EPOCH;

use super::ledger::{FoundLoop, ScanTotals, Session};
use crate::cli::replay::report::{count, printable};
use crate::policy::excerpt;
use crate::wire::Dollars;

const SESSIONS_LISTED: usize = 5;
const CALL_WIDTH: usize = 56;
/// The characters shown of a long id.
const ID_WIDTH: usize = 13;

pub fn write(out: &mut impl Write, ledger: &ScanTotals, has_paths: bool) -> io::Result<()> {
    let mut sessions: Vec<_> = ledger.sessions.iter().map(|(id, session)| (id.as_str(), session)).collect();
    sessions.sort_by_key(|(id, session)| (std::cmp::Reverse(session.cost), *id));
    let agents: BTreeSet<_> = sessions.iter().map(|(_, it)| it.agent).filter(|agent| !agent.is_empty()).collect();
    let of_agents =
        if agents.is_empty() { String::new() } else { format!(" of {}", Vec::from_iter(agents).join(", ")) };
    let steps = count(sessions.iter().map(|(_, session)| session.steps).sum(), "step");
    let cost: Dollars = sessions.iter().map(|(_, session)| session.cost).sum();
    let cost = if is_known(cost, ledger) { format!("{cost} at API prices") } else { "at an unknown cost".to_owned() };
    writeln!(out, "{}{of_agents}: {steps}, {cost}.", count(sessions.len(), "session"))?;
    if sessions.is_empty() {
        return Ok(());
    }
    write_unpriced(out, &ledger.unpriced)?;
    write_loops(out, ledger)?;
    sessions.retain(|(_, session)| session.cost > Dollars::ZERO);
    write_sessions(out, &sessions)?;
    let paths = if has_paths { " PATH" } else { "" };
    writeln!(out, "\nTo see each step of a session: loopfuse scan --explain SESSION{paths}")
}

/// Where some calls have no price, a sum of nothing is no claim that they were free.
fn is_known(cost: Dollars, ledger: &ScanTotals) -> bool {
    cost > Dollars::ZERO || ledger.unpriced.0 == 0
}

fn write_unpriced(out: &mut impl Write, (replies, models): &(usize, BTreeSet<String>)) -> io::Result<()> {
    let calls = count(*replies, "model call");
    let names = printable(&models.iter().map(|name| excerpt(name, 40)).collect::<Vec<_>>().join(", "));
    match replies {
        0 => Ok(()),
        _ if names.is_empty() => writeln!(out, "That leaves out {calls} whose model or usage was not logged."),
        _ => writeln!(out, "That leaves out {calls} without a price or usage. Set `prices` for {names}."),
    }
}

fn write_loops(out: &mut impl Write, ledger: &ScanTotals) -> io::Result<()> {
    if ledger.loop_count == 0 {
        return writeln!(out, "\nNo loops.");
    }
    let is_priced = is_known(ledger.loop_cost, ledger);
    let halts = match ledger.halts {
        0 => "None went far enough for a halt.".to_owned(),
        halts if is_known(ledger.saved, ledger) => {
            format!("loopfuse would have halted {halts} and saved {}.", ledger.saved)
        }
        halts => format!("loopfuse would have halted {halts}."),
    };
    let cost = if is_priced { format!("cost {}", ledger.loop_cost) } else { "of unknown cost".to_owned() };
    writeln!(out, "\n{} {cost}. {halts}", count(ledger.loop_count, "loop"))?;
    writeln!(out, "{:>10}  {:>6}  {:8}  {:ID_WIDTH$}  call", "cost", "steps", "action", "session")?;
    for FoundLoop { session, steps, cost, rung, calls } in &ledger.loops {
        let cost = if is_known(*cost, ledger) { cost.to_string() } else { "?".to_owned() };
        let (rung, calls) = (rung.as_str(), excerpt(&printable(calls), CALL_WIDTH));
        writeln!(out, "{cost:>10}  {steps:>6}  {rung:8}  {:ID_WIDTH$}  {calls}", short(session))?;
    }
    Ok(())
}

/// Lists the first of `sessions`, which come costliest first, and the cap that none of the others would have met.
fn write_sessions(out: &mut impl Write, sessions: &[(&str, &Session)]) -> io::Result<()> {
    if sessions.is_empty() {
        return Ok(());
    }
    let (listed, others) = sessions.split_at(sessions.len().div_ceil(2).min(SESSIONS_LISTED));
    writeln!(out, "\nThe costliest sessions, with their sub-agents:")?;
    writeln!(
        out,
        "{:>10}  {:>6}  {:10}  {:ID_WIDTH$}  {:14}  folder",
        "cost", "steps", "last step", "session", "agent"
    )?;
    for (id, Session { agent, folder, steps, cost, last }) in listed {
        // Later years than this have no such form.
        let last = last.filter(|last| last.as_secs() < u64::from(u32::MAX));
        let day = last.map(|last| humantime::format_rfc3339(UNIX_EPOCH + last).to_string()).unwrap_or_default();
        let (cost, folder) = (cost.to_string(), printable(folder.rsplit(['/', '\\']).next().unwrap_or_default()));
        let line = format!("{cost:>10}  {steps:>6}  {day:10.10}  {:ID_WIDTH$}  {agent:14}  {folder:.36}", short(id));
        writeln!(out, "{}", line.trim_end())?;
    }
    let Some(cap) = others.first().map(|(_, session)| round_above(session.cost)) else { return Ok(()) };
    let stopped = listed.iter().filter(|(_, session)| session.cost > cap).count();
    if stopped == 0 {
        return Ok(());
    }
    let saved: Dollars = listed.iter().map(|(_, session)| session.cost.saturating_sub(cap)).sum();
    writeln!(out, "A cap of {cap} would have stopped {stopped} of these and no other session, and saved {saved}:")?;
    writeln!(out, "  loopfuse run --max-cost {} -- COMMAND", f64::from(cap))
}

/// The next greater amount with two significant digits, in whole cents.
fn round_above(amount: Dollars) -> Dollars {
    let cents = (f64::from(amount) * 100.0 + 1e-6).floor();
    let unit = 10_f64.powf((cents.log10().floor() - 1.0).max(0.0));
    (((cents / unit).floor() + 1.0) * unit / 100.0).into()
}

/// The start of an id, or all of a file's name.
fn short(id: &str) -> String {
    printable(if id.contains(['/', '.']) { id } else { &id[..id.floor_char_boundary(ID_WIDTH)] })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cap_is_a_round_amount_above_the_cost() {
        for (cost, cap) in [(0.001, 0.01), (0.29, 0.3), (4.31, 4.4), (12.0, 13.0), (995.5, 1000.0)] {
            assert_eq!(round_above(cost.into()), cap.into());
        }
    }
}
