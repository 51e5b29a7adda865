//! The clouds, and which hosts are theirs.

use url::Url;

const AZURE_DOMAINS: [&str; 5] = [
    ".openai.azure.com",
    ".openai.azure.us",
    ".cognitiveservices.azure.com",
    ".services.ai.azure.com",
    ".api.cognitive.microsoft.com",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cloud {
    Azure,
    Bedrock,
    Vertex,
}

impl Cloud {
    pub fn example_url(self) -> &'static str {
        match self {
            Self::Azure => "https://<resource>.openai.azure.com",
            Self::Bedrock => "https://bedrock-mantle.<region>.api.aws",
            Self::Vertex => "https://<region>-aiplatform.googleapis.com/v1/projects/<project>/locations/<region>",
        }
    }

    /// `host` is in lower case. Any other is a gateway in front of the cloud, or a mock.
    pub fn owns(self, host: &str) -> bool {
        let is_at = |service: &str, domain: &str| host.starts_with(service) && host.ends_with(domain);
        match self {
            Self::Azure => AZURE_DOMAINS.iter().any(|domain| host.ends_with(domain)),
            Self::Bedrock => {
                host.split('.').count() == 4
                    && (is_at("bedrock-mantle.", ".api.aws") || is_at("bedrock-runtime.", ".amazonaws.com"))
                    && !host.contains(".s3")
            }
            Self::Vertex => host.contains("aiplatform.") && host.ends_with(".googleapis.com"),
        }
    }

    /// Whether a base URL on the cloud's own host names all that it must.
    pub fn is_whole(self, base: &Url) -> bool {
        self != Self::Vertex || (base.path().contains("/projects/") && base.path().contains("/locations/"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lookalike_is_not_the_clouds_host() {
        assert!(Cloud::Bedrock.owns("bedrock-mantle.eu-west-1.api.aws"));
        assert!(Cloud::Vertex.owns("europe-west1-aiplatform.googleapis.com"));
        for host in ["bedrock-runtime.s3.amazonaws.com", "bedrock-mantle.x.api.aws.test", "openai.azure.com.test"] {
            assert!(![Cloud::Azure, Cloud::Bedrock, Cloud::Vertex].iter().any(|cloud| cloud.owns(host)), "{host}");
        }
    }
}
