//! Who may ask: the token, and the checks that keep a web page from using a free server through a visitor's browser.

use hyper::{
    HeaderMap, StatusCode,
    header::{AUTHORIZATION, HOST, HeaderName, ORIGIN},
    http::uri::Authority,
};
use secrecy::{ExposeSecret, SecretString};
use subtle::ConstantTimeEq;
use url::Url;

use crate::routes::Refused;

pub(crate) struct Access {
    pub base: Url,
    pub token: Option<SecretString>,
    /// Payment is the authorization, so any page may call.
    pub charging: bool,
}

impl Access {
    /// Refuses a request that a foreign page has made.
    pub fn check_origin(&self, headers: &HeaderMap) -> Result<(), Refused> {
        let forbidden = |reason| Err(Refused::new(StatusCode::FORBIDDEN, reason));
        if self.charging {
            Ok(())
        } else if !every(headers, ORIGIN, |origin| self.is_own_origin(origin)) {
            forbidden("this server takes no request from another site's page")
        } else if self.token.is_none() && !every(headers, HOST, |host| self.is_own_host(host)) {
            forbidden("this server does not answer to that host name; its operator can name it with --public-url")
        } else {
            Ok(())
        }
    }

    fn is_own_origin(&self, origin: &str) -> bool {
        Url::parse(origin).is_ok_and(|origin| origin.origin() == self.base.origin() || tool::http::is_loopback(&origin))
    }

    /// A page can point its own name at this server, and is then of the same origin. An address cannot be so pointed.
    fn is_own_host(&self, host: &str) -> bool {
        Authority::try_from(host).is_ok_and(|authority| {
            let name = authority.host();
            name.trim_matches(['[', ']']).parse::<std::net::IpAddr>().is_ok()
                || ["localhost", self.base.host_str().unwrap_or_default()]
                    .iter()
                    .any(|own| own.eq_ignore_ascii_case(name))
        })
    }

    /// The token comes as a bearer token or, from a browser, as the password of any user.
    pub fn check_token(&self, headers: &HeaderMap) -> Result<(), Refused> {
        let Some(token) = &self.token else { return Ok(()) };
        let given = headers.get(AUTHORIZATION).and_then(|value| credential(value.to_str().ok()?)).unwrap_or_default();
        if given.ct_eq(token.expose_secret().as_bytes()).into() {
            return Ok(());
        }
        let reason = "this server needs its token: send the header \"Authorization: Bearer TOKEN\"";
        Err(Refused::new(StatusCode::UNAUTHORIZED, reason))
    }
}

fn every(headers: &HeaderMap, name: HeaderName, test: impl Fn(&str) -> bool) -> bool {
    headers.get_all(name).iter().all(|value| value.to_str().is_ok_and(&test))
}

fn credential(authorization: &str) -> Option<Vec<u8>> {
    let (scheme, given) = authorization.split_once(' ')?;
    if scheme.eq_ignore_ascii_case("basic") {
        let pair = base64_simd::STANDARD.decode_to_vec(given.trim()).ok()?;
        return pair.splitn(2, |&byte| byte == b':').nth(1).map(<[u8]>::to_vec);
    }
    scheme.eq_ignore_ascii_case("bearer").then(|| given.trim().into())
}
