//! The results, as a Markdown table.

use std::io::Write;

use crate::measure::Sample;

#[derive(Default)]
pub(crate) struct Report {
    rows: Vec<String>,
    skipped: Vec<String>,
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    (values[values.len() / 2] + values[(values.len() - 1) / 2]) / 2.0
}

impl Report {
    pub(crate) fn can_run(&mut self, what: &str, can: bool) -> bool {
        self.skipped.extend((!can).then(|| what.to_owned()));
        can
    }

    pub(crate) fn whole(&mut self, work: &str, ours: &[Sample], theirs: &[Sample], goal: Option<f64>) {
        let cpu = median(ours.iter().zip(theirs).map(|(ours, theirs)| ours.cpu / theirs.cpu));
        self.row(work, ours, theirs, |sample| sample.whole, goal, cpu);
    }

    pub(crate) fn start(&mut self, work: &str, ours: &[Sample], theirs: &[Sample], goal: f64) {
        self.row(work, ours, theirs, |sample| sample.until_agent, Some(goal), f64::NAN);
    }

    fn row(
        &mut self,
        work: &str,
        ours: &[Sample],
        theirs: &[Sample],
        time: fn(&Sample) -> f64,
        goal: Option<f64>,
        cpu: f64,
    ) {
        let ratio = median(ours.iter().zip(theirs).map(|(ours, theirs)| time(ours) / time(theirs)));
        let [ours, theirs] = [ours, theirs].map(|samples| median(samples.iter().map(time)));
        let goal = goal
            .map(|goal| format!("{goal}{}", if ratio > goal { ", missed" } else { "" }))
            .unwrap_or_default();
        let cpu = if cpu.is_nan() { String::new() } else { format!("{cpu:.2}") };
        self.push(format!("| {work} | {ours:.3} s | {theirs:.3} s | {ratio:.3} | {goal} | {cpu} |"));
    }

    /// Here the ratio is one of speeds, so more is better.
    pub(crate) fn speed(&mut self, work: &str, ours: &[Sample], theirs: &[Sample], goal: Option<f64>) {
        let ratio = median(ours.iter().zip(theirs).map(|(ours, theirs)| theirs.whole / ours.whole));
        let [ours, theirs] = [ours, theirs].map(|samples| median(samples.iter().map(|sample| sample.whole)));
        let judge = |goal| format!("{goal} or more{}", if ratio < goal { ", missed" } else { "" });
        let goal = goal.map(judge).unwrap_or_default();
        self.push(format!("| {work} | {ours:.3} s | {theirs:.3} s | {ratio:.3} | {goal} | |"));
    }

    pub(crate) fn memory(&mut self, work: &str, megabytes: f64, goal: u32) {
        let verdict = if megabytes > goal.into() { ", missed" } else { "" };
        self.push(format!("| Peak memory, {work} | {megabytes:.0} MB | | | {goal} MB{verdict} | |"));
    }

    pub(crate) fn amount(&mut self, what: &str, amount: f64, unit: &str, goal: Option<f64>) {
        let judge = |goal| format!("{goal} {unit}{}", if amount > goal { ", missed" } else { "" });
        let (goal, decimals) = (goal.map(judge).unwrap_or_default(), if amount < 10.0 { 2 } else { 0 });
        self.push(format!("| {what} | {amount:.decimals$} {unit} | | | {goal} | |"));
    }

    pub(crate) fn load(&mut self, work: &str, share_of_core: f64, goal_percent: u32) {
        let percent = share_of_core * 100.0;
        let verdict = if percent > goal_percent.into() { ", missed" } else { "" };
        self.push(format!("| CPU, {work} | {percent:.1}% of a core | | | {goal_percent}%{verdict} | |"));
    }

    /// Each row is shown as it comes, since a whole run takes minutes.
    fn push(&mut self, row: String) {
        let _ = writeln!(std::io::stderr(), "{row}");
        self.rows.push(row);
    }

    pub(crate) fn print(&self) {
        let skipped: String =
            self.skipped.iter().map(|what| format!("Skipped: {what} is not available here.\n")).collect();
        let head = "| Work | Time | Compared with | Ratio | Goal | CPU ratio |\n|---|---|---|---|---|---|";
        let _ = write!(std::io::stdout(), "\n{head}\n{}\n{skipped}", self.rows.join("\n"));
    }
}
