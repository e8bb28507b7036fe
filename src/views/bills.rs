//! Gives bills as they are reported: the ledger's figures, marked as unmetered if an agent could spend past the meter.

use crate::error::Result;
use crate::ledger::{Bill, BillScope, Stream, TaskRow};
use crate::method::StreamConfig;
use crate::records::reader::ProjectReader;
use crate::system::clock::today;

const SECONDS_IN_A_DAY: i64 = 86_400;

pub(super) async fn stream_bill(reader: &ProjectReader, stream: &Stream, config: &StreamConfig) -> Result<Bill> {
    let bill = reader.ledger.bill(BillScope::Stream(stream.id)).await?;
    Ok(Bill { unmetered: is_unmetered(reader, stream, config).await?, ..bill })
}

pub(crate) async fn task_bill(reader: &ProjectReader, task: &TaskRow, config: &StreamConfig) -> Result<Bill> {
    let bill = reader.ledger.bill(BillScope::Task(task.id)).await?;
    let domain = &task.visible.domain;
    if !config.domain(domain).executor.is_unmetered() {
        return Ok(bill);
    }
    let sandbox_level = reader.ledger.stream(task.stream).await?.sandbox;
    Ok(Bill { unmetered: config.has_unmetered_rollouts([domain], sandbox_level), ..bill })
}

pub(super) async fn todays_bill(reader: &ProjectReader) -> Result<Bill> {
    let mut bill = reader.ledger.bill(BillScope::Day(today())).await?;
    for stream in reader.ledger.streams().await? {
        let may_have_run_today = stream.ended_at.is_none_or(|ended_at| ended_at / SECONDS_IN_A_DAY == today());
        if may_have_run_today && !bill.unmetered {
            let config = reader.config(&stream)?;
            bill.unmetered = is_unmetered(reader, &stream, &config).await?;
        }
    }
    Ok(bill)
}

pub(super) async fn is_unmetered(reader: &ProjectReader, stream: &Stream, config: &StreamConfig) -> Result<bool> {
    // Listing a long stream's domains is slow, and most configurations have no unmetered domain at all.
    // The empty name stands for every domain that has no settings of its own.
    let possible_domains: Vec<String> = config.domains.keys().cloned().chain([String::new()]).collect();
    if !config.has_unmetered_rollouts(&possible_domains, stream.sandbox) {
        return Ok(false);
    }
    let actual_domains = reader.ledger.domains(stream.id).await?;
    Ok(config.has_unmetered_rollouts(&actual_domains, stream.sandbox))
}
