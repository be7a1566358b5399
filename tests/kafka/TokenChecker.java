import java.nio.charset.StandardCharsets;
import java.util.Base64;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import javax.security.auth.callback.Callback;
import javax.security.auth.callback.UnsupportedCallbackException;
import javax.security.auth.login.AppConfigurationEntry;
import org.apache.kafka.common.security.auth.AuthenticateCallbackHandler;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerToken;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallback;

/** Has the test broker take a token, or MSK's signed URL, that holds "until-MILLISECONDS", until that time. */
public class TokenChecker implements AuthenticateCallbackHandler {
    record Token(String value, Set<String> scope, long lifetimeMs, String principalName, Long startTimeMs)
            implements OAuthBearerToken {}

    public void handle(Callback[] callbacks) throws UnsupportedCallbackException {
        if (!(callbacks[0] instanceof OAuthBearerValidatorCallback check))
            throw new UnsupportedCallbackException(callbacks[0]);
        String text = check.tokenValue();
        if (!text.startsWith("until-"))
            text = new String(Base64.getUrlDecoder().decode(text), StandardCharsets.UTF_8);
        Matcher until = Pattern.compile("until-(\\d+)").matcher(text);
        long expiry = until.find() ? Long.parseLong(until.group(1)) : 0;
        if (expiry > System.currentTimeMillis())
            check.token(new Token(check.tokenValue(), Set.of(), expiry, "service", null));
        else
            check.error("invalid_token", null, null);
    }

    public void configure(Map<String, ?> settings, String mechanism, List<AppConfigurationEntry> entries) {}

    public void close() {}
}
