"""Whether the judge would take a request, found out through the Models API, which is free."""

from json import JSONDecodeError
from typing import TYPE_CHECKING

from goldspan_files.config import unknown
from goldspan_scorers.judge.client import Judge
from goldspan_traces import InputError

if TYPE_CHECKING:
    import anthropic

_TIMEOUT_SECONDS = 10


class JudgeProbe(Judge):
    def confirm(self) -> bool:
        """True if key and model are accepted, False if the server has no free way to tell.

        Raises InputError, with what to mend, if they are not or nothing answers.
        """
        import anthropic

        secret = self._key or self._token or ""
        variable = "ANTHROPIC_API_KEY" if self._key else "ANTHROPIC_AUTH_TOKEN"
        if not (secret.isascii() and secret.isprintable()):
            raise InputError(f"{variable} has a character that no HTTP header can hold")
        try:
            with anthropic.Anthropic(
                api_key=self._key,
                auth_token=None if self._key else self._token,
                base_url=self._url,
                max_retries=0,
                timeout=_TIMEOUT_SECONDS,
                open_telemetry=False,
            ) as client:
                return self._knows_model(client)
        except anthropic.APIConnectionError as error:
            raise InputError(
                f"cannot reach {self.address} ({error.__cause__ or error}); "
                "check ANTHROPIC_BASE_URL, and the proxy and firewall of the collector's machine"
            ) from error
        except anthropic.APIStatusError as error:
            if error.status_code in (404, 405, 501):
                return False
            refused = error.status_code in (401, 403)
            remedy = f"give the collector a valid {variable}" if refused else "try again later"
            answer = f"{error.status_code} ({self._message_of(error)})"
            raise InputError(f"{self.address} answered {answer}; {remedy}") from error
        except (anthropic.APIResponseValidationError, JSONDecodeError, AttributeError) as error:
            raise InputError(
                f"{self.address} does not answer as Anthropic's API does; check ANTHROPIC_BASE_URL"
            ) from error

    def _knows_model(self, client: "anthropic.Anthropic") -> bool:
        import anthropic

        try:
            return bool(client.models.retrieve(self.config.model).id)  # It takes aliases too.
        except anthropic.NotFoundError:
            known = [model.id for model in client.models.list(limit=1000).data or ()]
        if known and self.config.model not in known:
            raise InputError(f"judge.model: {unknown('model', self.config.model, known)}")
        return bool(known)
