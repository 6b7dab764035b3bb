//! Lists the cluster's pods, a page at a time, to learn which labels they select on.

use kube::api::ListParams;
use nfd_operands::marks;

use super::api::Api;
use super::cache::Cache;
use crate::world::Survey;

const PAGE_SIZE: u32 = 100;

pub async fn take(api: &Api, cache: &Cache) {
    let survey = list(api, cache).await.map_err(|error| error.to_string());
    cache.world.borrow_mut().take_survey(survey, jiff::Timestamp::now());
}

async fn list(api: &Api, cache: &Cache) -> anyhow::Result<Survey> {
    let mut survey = Survey::new();
    let mut page = ListParams::default()
        .labels(&format!("{}!={}", marks::MANAGED_BY, marks::OPERATOR))
        .fields("status.phase!=Succeeded,status.phase!=Failed")
        .limit(PAGE_SIZE);
    loop {
        let url = kube::core::Request::new("/api/v1/pods").list(&page)?.uri().to_string();
        let json = api.get_path(&url).await?.unwrap_or_default();
        page.continue_token = cache.world.borrow_mut().survey_page(&mut survey, &json)?;
        if page.continue_token.is_none() {
            return Ok(survey);
        }
    }
}
