#include "daemon/capture/proc/snapshot.h"
#include "daemon/machine/identity/command-line.h"
#include "tests/unit/support/test.h"

/* A bar stands for the NUL between two arguments. */
static char *format(const char *line, char separator, enum command_lines policy)
{
	_cleanup_free_ char *arguments = must(strdup(line));

	for (char *bar = arguments; (bar = strchr(bar, '|'));)
		*bar++ = separator;
	return must(command_line_format(cursor_over(arguments, strlen(line) + 1), policy));
}

static void assert_masked(const char *line, char separator, const char *expected)
{
	_cleanup_free_ char *masked = format(line, separator, COMMAND_LINES_MASKED);
	_cleanup_free_ char *again = must(command_line_reformat(masked, COMMAND_LINES_MASKED));

	assert_string_equal(masked, expected);
	assert_string_equal(again, expected);
}

static void secrets_are_masked_in_arguments_and_in_stored_lines(void **state)
{
	static const char *const cases[][2] = {
		{ "app|--password=hunter2|--port|80", "app --password=*** --port 80" },
		{ "app|--token|abc|input.txt", "app --token *** input.txt" },
		{ "app|--token|-Xy_3k9|-v", "app --token *** -v" },
		{ "app|-secret|abc", "app -secret ***" },
		{ "app|--api-key|abc|--client_secret=d|--secret-key-base=e",
		  "app --api-key *** --client_secret=*** --secret-key-base=***" },
		{ "app|--key|/K7MDENG/bPxRfiCY", "app --key ***" },
		{ "java|-Ddb.adminPassword=a|-Xmx1g|-Djavax.net.ssl.keyStorePassword=b",
		  "java -Ddb.adminPassword=*** -Xmx1g -Djavax.net.ssl.keyStorePassword=***" },
		{ "env|PGPASSWORD=a|MYSQL_PWD=b|DB_PASSWORD_2=c|LANG=C|psql",
		  "env PGPASSWORD=*** MYSQL_PWD=*** DB_PASSWORD_2=*** LANG=C psql" },
		{ "docker|run|--env=AWS_SECRET_ACCESS_KEY=a/b+c|nginx",
		  "docker run --env=AWS_SECRET_ACCESS_KEY=*** nginx" },
		{ "app|postgres://app:secret@db/shop|-v", "app postgres://app:***@db/shop -v" },
		{ "app|--db=mysql://app:p@ss/w:rd@db:3306/shop", "app --db=mysql://app:***@db:3306/shop" },
		{ "app|redis://:abc@cache:6379", "app redis://:***@cache:6379" },
		{ "app|smtp://me@example.org:abc@mail", "app smtp://me@example.org:***@mail" },
		{ "app|--dsn|app:abc@tcp(db:3306)/shop", "app --dsn app:***@tcp(db:3306)/shop" },
		{ "git|clone|https://0123456789abcdef01234567@example.org/a", "git clone https://***@example.org/a" },
		{ "curl|https://example.org/a?x=1&access_token=abc&y=2",
		  "curl https://example.org/a?x=1&access_token=***&y=2" },
		{ "app|Server=db;Pwd=abc;Database=shop", "app Server=db;Pwd=***;Database=shop" },
		{ "mount|-o|user=a,password=abc,vers=3", "mount -o user=a,password=***,vers=3" },
		{ "psql|host=db password=abc user=app", "psql host=db password=*** user=app" },
		{ "curl|-H|Authorization: Bearer abc|example.org", "curl -H Authorization: *** example.org" },
		{ "curl|-H|X-Api-Key: abc|-H|Cookie: a=b; c=d|example.org",
		  "curl -H X-Api-Key: *** -H Cookie: *** example.org" },
		{ "curl|-d|{\"user\":\"a\",\"password\": \"b \\\" c\",\"n\":1}",
		  "curl -d {\"user\":\"a\",\"password\": \"***\",\"n\":1}" },
		{ "curl|-u|app:abc|example.org", "curl -u app:*** example.org" },
		{ "sudo|/usr/bin/mysqldump|-uroot|-pabc|shop", "sudo /usr/bin/mysqldump -uroot -p*** shop" },
		{ "sshpass|-p|abc|ssh|-p|22|host", "sshpass -p *** ssh -p 22 host" },
		{ "redis-cli|-a|abc|ping", "redis-cli -a *** ping" },
		{ "redis-server|--requirepass|abc", "redis-server --requirepass ***" },
		{ "docker|login|-u|me|-p|abc", "docker login -u me -p ***" },
		{ "openssl|rsa|-passin|pass:abc|-in|a.pem", "openssl rsa -passin pass:*** -in a.pem" },
		{ "smbclient|-U|me%abc|//host/share", "smbclient -U me%*** //host/share" },
		{ "gpg|--passphrase|correct horse battery|-d|a.gpg", "gpg --passphrase *** -d a.gpg" },
		{ "sh|-c|app --password 'a b' --token=c\\ d && ls", "sh -c app --password '***' --token=*** && ls" },
		{ "sh|-c|curl -H 'Authorization: AWS a b' x", "sh -c curl -H 'Authorization: ***' x" },
		{ "psql|-c|ALTER USER app PASSWORD 'a b';", "psql -c ALTER USER app PASSWORD '***';" },
		{ "mysql|-e|CREATE USER a IDENTIFIED BY 'b'", "mysql -e CREATE USER a IDENTIFIED BY '***'" },
		{ "aws|configure|set|aws_secret_access_key|abc", "aws configure set aws_secret_access_key ***" },
		{ "app|ghp_0123456789abcdefghij|x", "app *** x" },
		{ "app|--ca=-----BEGIN RSA PRIVATE KEY-----\nabc\n-----END", "app --ca=***" },
		{ "app|--dbpass=a|--rootpw|b|--authkey=c|--bypass=d",
		  "app --dbpass=*** --rootpw *** --authkey=*** --bypass=d" },
		{ "beam.smp|-setcookie|abc|-name|a", "beam.smp -setcookie *** -name a" },
		{ "vault|write|auth/approle/login|role_id=a|secret_id=b",
		  "vault write auth/approle/login role_id=a secret_id=***" },
		{ "vault|operator|unseal|abc", "vault operator unseal ***" },
		{ "consul|agent|-encrypt=abc|-server", "consul agent -encrypt=*** -server" },
		{ "npm|config|set|//example.org/:_authToken|abc", "npm config set //example.org/:_authToken ***" },
		{ "app|--urls=http://a:80/,amqp://b:abc@c,amqp://d:abc@e",
		  "app --urls=http://a:80/,amqp://b:***@c,amqp://d:***@e" },
		{ "curl|-sSu|app:abc|example.org", "curl -sSu app:*** example.org" },
		{ "curl|-u|abc:|example.org", "curl -u ***: example.org" },
		{ "curl|-H|Authorization: Splunk abc|example.org", "curl -H Authorization: *** example.org" },
		{ "curl|https://hooks.slack.com/services/T0/B0/abc|-v",
		  "curl https://hooks.slack.com/services/*** -v" },
		{ "sqlplus|-s|app/abc@db|@jobs/a.sql", "sqlplus -s app/***@db @jobs/a.sql" },
		{ "redis-cli|AUTH|abc", "redis-cli AUTH ***" },
		{ "openssl|enc|-k|abc|-in|a", "openssl enc -k *** -in a" },
		{ "mysql|-e|SET PASSWORD = 'a'", "mysql -e SET PASSWORD = '***'" },
		{ "mysql|-e|ALTER USER a IDENTIFIED WITH mysql_native_password BY 'b'",
		  "mysql -e ALTER USER a IDENTIFIED WITH mysql_native_password BY '***'" },
		{ "sh|-c|x=$(mysql -pabc -e a)", "sh -c x=$(mysql -p*** -e a)" },
		{ "sh|-c|'app' '--token' 'abc' && 'mysql' '-pabc'", "sh -c 'app' '--token' '***' && 'mysql' '-p***'" },
		{ "/bin/bash|-lc|PGPASSWORD=abc psql -h db", "/bin/bash -lc PGPASSWORD=*** psql -h db" },
	};

	ARRAY_FOREACH(row, cases) {
		assert_masked((*row)[0], '\0', (*row)[1]);
		assert_masked((*row)[0], ' ', (*row)[1]);
	}
}

static void a_secret_reaches_to_the_end_of_its_argument(void **state)
{
	assert_masked("app|--password=a b;c&d|x", '\0', "app --password=*** x");
	assert_masked("app|--password|'a' b|x", '\0', "app --password *** x");
}

static void harmless_arguments_stay(void **state)
{
	static const char *const cases[] = {
		"gcc -O2 -c token.c -o token.o -DTOKEN_COUNT=3 -fpass-plugin=a.so -I/src/secret password_hash.c main.c",
		"app --password-file /etc/app/password --token-ttl=1h --max-tokens 4096 --tokenizer bpe",
		"pg_dump --no-password shop",
		"docker login --password-stdin registry",
		"psql --password --host db",
		"mysql -p shop",
		"ssh -p 22 me@host",
		"passwd alice",
		"kubectl get secret app",
		"sort --key=2,2 --key 3 a.txt",
		"x264 --pass 1 a.y4m",
		"app --tls-key /etc/ssl/app.key --auth=none PWD=/home/me",
		"app postgres://app@db:5432/shop http://auth:8080/users/@me",
		"docker run -v /run/secrets/token:/token nginx:1.25@sha256:0123",
		"git clone git@example.org:a/b.git",
		"scp host:/home/me@example.org/a .",
		"gdb -ex break Token::next",
		"postgres: app shop 10.0.0.1(5432) idle",
		"openssl req -new -key server.key -keyout new.key",
		"find /var/lib/mysql -perm 600 -print",
		"docker run --name mongo -p 27017:27017 mongo",
		"/usr/sbin/snmpd -c /etc/snmp/snmpd.conf",
		"/bin/login -p -- alice",
		"ssh -o PasswordAuthentication=no host",
		"kubelet --authentication-token-webhook=true --authorization-kubeconfig=/etc/kubernetes/a.conf",
		"Xorg -auth /run/user/1000/gdm/Xauthority",
		"app --cache-key=build --partition-key user_id --upstream auth:8080",
		"gunicorn app.auth:app",
	};

	ARRAY_FOREACH(line, cases) {
		_cleanup_free_ char *arguments = must(strdup(*line));

		for (char *space = arguments; (space = strchr(space, ' '));)
			*space = '|';
		assert_masked(arguments, '\0', *line);
	}
}

static void a_url_that_is_cut_before_its_host_is_masked(void **state)
{
	static const char tail[] = "|postgres://app:sec";
	_cleanup_free_ char *masked = NULL;
	char line[COMMAND_LINE_MAX];

	memset(line, 'x', sizeof(line));
	memcpy(line + sizeof(line) - strlen(tail), tail, sizeof(tail) - 1);
	line[sizeof(line) - strlen(tail)] = '\0';
	masked = must(command_line_format(cursor_over(line, sizeof(line)), COMMAND_LINES_MASKED));
	assert_true(endswith(masked, "x postgres://***"));
}

static void the_other_policies_keep_all_or_nothing(void **state)
{
	_cleanup_free_ char *full = format("app|--token|abc||", '\0', COMMAND_LINES_FULL);
	_cleanup_free_ char *none = format("app|--token|abc", '\0', COMMAND_LINES_NONE);

	assert_string_equal(full, "app --token abc");
	assert_string_equal(none, "");
}

RUN_TESTS(TEST(secrets_are_masked_in_arguments_and_in_stored_lines), TEST(a_secret_reaches_to_the_end_of_its_argument),
	  TEST(harmless_arguments_stay), TEST(a_url_that_is_cut_before_its_host_is_masked),
	  TEST(the_other_policies_keep_all_or_nothing));
