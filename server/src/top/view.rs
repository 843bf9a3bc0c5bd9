//! Draws the screen.

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length, Max};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::{Block, Paragraph, RenderDirection, Row, Sparkline, Table, Wrap};

use super::browser::Browser;
use super::fetch::{Detail, Size};
use super::monitor::{Monitor, Point};
use crate::shell::{acl, stat_fields, text};
use crate::status::{self, Survey};

const KEYS: &str = "arrows browse  a by name  n most nodes  b most bytes  u/d scroll data  q quit";

/// Wrapping is done on every draw, and nobody scrolls through a megabyte.
const DATA_SHOWN_BYTES: usize = 16 << 10;

pub fn draw(frame: &mut Frame, monitor: &Monitor, browser: &Browser) {
    let Some(survey) = monitor.survey() else {
        return frame.render_widget("Asking the servers...", frame.area());
    };
    let summary = summary(survey);
    let heights = [summary.len(), survey.rows.len() + 1, 4].map(|lines| Length(lines as u16));
    let layout = Layout::vertical(heights.into_iter().chain([Fill(1), Length(1)]));
    let [head, members, charts, tree, keys] = layout.areas(frame.area());
    let [list, node] = Layout::horizontal([Fill(2), Fill(3)]).areas(tree);
    frame.render_widget(Paragraph::new(summary), head);
    frame.render_widget(member_table(survey, monitor), members);
    draw_charts(frame, charts, monitor);
    frame.render_widget(children(browser, list.height.saturating_sub(2).into()), list);
    frame.render_widget(detail(browser), node);
    frame.render_widget(KEYS.dim(), keys);
}

fn summary(survey: &Survey) -> Vec<Line<'static>> {
    let health = survey.health();
    let colour = match health.has_quorum() {
        Some(true) if survey.is_whole() => Color::Green,
        Some(true) => Color::Yellow,
        Some(false) | None => Color::Red,
    };
    let verdict = Line::from(health.to_string()).bold().fg(colour);
    [verdict].into_iter().chain(survey.notes().map(Line::from)).collect()
}

fn member_table(survey: &Survey, monitor: &Monitor) -> Table<'static> {
    let headings =
        ["ID", "ADDRESS", "ROLE", "ZXID", "LAG", "CONNS", "REQ/S", "QUEUE", "AVG/MAX MS"];
    let address = survey.rows.iter().map(|row| row.host.to_string().len()).max().unwrap_or(0);
    let widths =
        [Length(3), Max(address as u16), Length(11), Length(12), Length(5), Length(5), Length(7)];
    let row = |row: &status::Row| {
        let report = row.report.as_ref().ok();
        let live = [
            monitor.request_rate(row).map(|rate| rate.to_string()),
            report.map(|it| it.outstanding.to_string()),
            report.map(|it| format!("{:.1}/{:.0}", it.mean_latency_ms, it.max_latency_ms)),
        ];
        let [id, address, role, zxid, lag, connections, ..] = row.cells();
        let live = live.map(|cell| cell.unwrap_or("-".to_owned()));
        let cells = Row::new([id, address, role, zxid, lag, connections].into_iter().chain(live));
        if row.serves() { cells } else { cells.red() }
    };
    Table::new(survey.rows.iter().map(row), widths.into_iter().chain([Length(5), Length(10)]))
        .header(Row::new(headings).reversed())
}

fn draw_charts(frame: &mut Frame, area: Rect, monitor: &Monitor) {
    let chart = |unit: &str, value: fn(&Point) -> Option<u64>| {
        let latest = monitor.history.front().and_then(value);
        let title = format!(" {} {unit} ", latest.map_or("-".to_owned(), |it| it.to_string()));
        let shown = monitor.history.iter().take(usize::from(area.width / 3)).map(value);
        let chart = Sparkline::default().data(shown).direction(RenderDirection::RightToLeft);
        chart.block(Block::bordered().title(title)).cyan()
    };
    let [requests, writes, sync] = Layout::horizontal([Fill(1); 3]).areas(area);
    frame.render_widget(chart("requests/s", |point| point.requests_per_second), requests);
    frame.render_widget(chart("writes/s", |point| point.writes_per_second), writes);
    frame.render_widget(chart("µs to sync", |point| point.sync_micros), sync);
}

/// Builds only the page that holds the cursor, however many children there are.
fn children(browser: &Browser, height: usize) -> Table<'static> {
    let cursor = browser.cursor();
    let first = cursor.map_or(0, |cursor| cursor - cursor % height.max(1));
    let rows = browser.names.iter().enumerate().skip(first).take(height).map(|(place, name)| {
        let size = browser.sizes.as_ref().and_then(|sizes| sizes.get(name)).map(size_cells);
        let [nodes, bytes] = size.unwrap_or_default().map(|cell| Line::from(cell).right_aligned());
        let row = Row::new([Line::from(text::line(name)), nodes, bytes]);
        row.style(if Some(place) == cursor { Style::new().reversed() } else { Style::new() })
    });
    let note = match browser.problem.as_ref().or(browser.failed_measure.as_ref()) {
        Some(problem) => text::line(problem),
        None if browser.unmeasured().is_some() => "measuring...".to_owned(),
        None if browser.listed_at.is_none() => "not listed yet".to_owned(),
        None if browser.names.len() == 1 => "1 child".to_owned(),
        None => format!("{} children", browser.names.len()),
    };
    let size_width = Length(if browser.sizes.is_some() { 9 } else { 0 });
    let block = titled(&browser.directory).title_bottom(format!(" {note} "));
    Table::new(rows, [Fill(1), size_width, size_width]).block(block)
}

fn size_cells(size: &Size) -> [String; 2] {
    let more = if size.is_partial { "+" } else { "" };
    let bytes = match size.bytes {
        bytes @ ..10_000 => format!("{bytes} B"),
        bytes @ ..10_000_000 => format!("{} kB", bytes / 1000),
        bytes => format!("{} MB", bytes / 1_000_000),
    };
    [format!("{}{more}", size.nodes), bytes]
}

fn detail(browser: &Browser) -> Paragraph<'static> {
    let lines = browser.detail().map(detail_lines).unwrap_or_default();
    let text = Paragraph::new(lines).wrap(Wrap { trim: false }).scroll((browser.scrolled, 0));
    text.block(titled(&browser.node()))
}

fn detail_lines(Detail { data, acl, stat, .. }: &Detail) -> Vec<Line<'static>> {
    let mut lines = Vec::new();
    let entries = match acl {
        Ok(acl) => acl.iter().map(acl::show).collect(),
        Err(error) => vec![error.to_string()],
    };
    lines.extend(
        entries.iter().map(|entry| Line::from(format!("acl {}", text::line(entry))).cyan()),
    );
    let fields = stat.iter().flat_map(stat_fields).map(|(name, value)| format!("{name}={value} "));
    lines.push(Line::from(fields.collect::<String>()).dim());
    match data {
        Ok(data) => {
            let (shown, cut) = data.split_at(data.len().min(DATA_SHOWN_BYTES));
            lines.extend(text::block(shown).lines().map(|line| line.replace('\t', "    ").into()));
            if !cut.is_empty() {
                lines.push(Line::from(format!("({} more bytes)", cut.len())).dim());
            }
        }
        Err(error) => lines.push(Line::from(error.to_string()).red()),
    }
    lines
}

fn titled(path: &str) -> Block<'static> {
    Block::bordered().title(format!(" {} ", text::line(path)))
}
