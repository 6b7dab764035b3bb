//! Lists the cluster's pods, a page at a time, to learn which labels they select on.

use std::time::Duration;

use kube::api::ListParams;
use kube::core::Request;
use nfd_operands::{Key, Kind, marks};

use super::api::{Api, collection};
use super::cache::Cache;
use crate::world::Survey;

const PAGE_SIZE: u32 = 100;
/// For one page, with its retries.
const TIMEOUT: Duration = Duration::from_secs(300);

pub async fn list(api: &Api, cache: &Cache) -> anyhow::Result<Survey> {
    let (mut survey, pods) = (Survey::new(), Request::new(collection(&Key::global(Kind::Pod, ""))));
    let mut page = ListParams::default()
        .labels(&format!("{}!={}", marks::MANAGED_BY, marks::OPERATOR))
        .fields("status.phase!=Succeeded,status.phase!=Failed")
        .limit(PAGE_SIZE);
    loop {
        let json = api.send_within(TIMEOUT, pods.list(&page)).await?;
        page.continue_token = cache.world.borrow_mut().survey_page(&mut survey, &json)?;
        if page.continue_token.is_none() {
            return Ok(survey);
        }
    }
}
