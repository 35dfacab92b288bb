#include "daemon/symbols/elf/namesakes.h"

#include <ctype.h>

#include "common/hash.h"
#include "common/sort.h"
#include "daemon/symbols/elf/demangle.h"

/* In the first entry of those with one digest, once they are in the order of their names. */
#define IS_ORDERED (UINT64_C(1) << 31)

/* On each side of a symbol in that order. */
#define NEIGHBOURS_MAX 256

#define RUST_HASH_LENGTH 16

bool symbol_is_cpp(const char *symbol)
{
	const char *hash = strstr(symbol, "17h");

	if (!startswith(symbol, "_Z"))
		return false;
	for (; hash; hash = strstr(hash + 1, "17h"))
		if (strspn(hash + 3, "0123456789abcdef") == RUST_HASH_LENGTH && hash[3 + RUST_HASH_LENGTH] == 'E')
			return false;
	return true;
}

/* What follows is the same for all overloads, up to their parameters. */
static const char *skip_qualifiers(const char *symbol)
{
	const char *name = startswith(symbol, "_Z");

	if (!name)
		return symbol;
	if (*name == 'N')
		return name + 1 + strspn(name + 1, "rVKRO");
	return name + (*name == 'L');
}

/* Of the identifiers that the name begins with. */
static uint32_t digest_of_beginning(const char *symbol)
{
	const char *name = skip_qualifiers(symbol), *end = startswith(name, "St") ?: name;
	bool is_nested = startswith(symbol, "_ZN") != NULL;

	if (name == symbol)
		return (uint32_t)hash_text(symbol, 0);
	while (isdigit((unsigned char)*end)) {
		char *identifier;
		size_t length = strtoul(end, &identifier, 10);

		end = identifier + strnlen(identifier, length);
		if (!is_nested)
			break;
	}
	return (uint32_t)XXH3_64bits(name, (size_t)(end - name));
}

int namesakes_add(struct namesakes *namesakes, uint32_t id, const char *symbol)
{
	return u64_vec_push(&namesakes->entries, pair_key(digest_of_beginning(symbol), id));
}

int namesakes_finish(struct namesakes *namesakes)
{
	u64_vec_fit(&namesakes->entries);
	return VEC_SORT_BY_KEY(&namesakes->entries);
}

static uint32_t id_of(uint64_t entry)
{
	return (uint32_t)(entry & (IS_ORDERED - 1));
}

static const char *symbol_of(const struct namesake_owner *owner, uint64_t entry)
{
	return owner->symbol_of(owner->userdata, id_of(entry));
}

static int compare_symbols(const char *a, const char *b)
{
	return strcmp(skip_qualifiers(a), skip_qualifiers(b));
}

static int compare_entries(const void *a, const void *b, void *owner)
{
	return compare_symbols(symbol_of(owner, *(const uint64_t *)a), symbol_of(owner, *(const uint64_t *)b));
}

/* The entries that begin as the symbol does, in the order of their names. They stay the set's. */
static struct u64_vec find_group(struct namesakes *namesakes, struct namesake_owner *owner, const char *symbol)
{
	uint32_t digest = digest_of_beginning(symbol);
	size_t first = VEC_PARTITION(entry, &namesakes->entries, *entry >> 32 < digest);
	size_t end = VEC_PARTITION(entry, &namesakes->entries, *entry >> 32 <= digest);
	struct u64_vec group = {};

	if (first == end)
		return group;
	group = (struct u64_vec){ .items = namesakes->entries.items + first, .n = end - first };
	if (!(group.items[0] & IS_ORDERED))
		qsort_r(group.items, group.n, sizeof(*group.items), compare_entries, owner);
	group.items[0] |= IS_ORDERED;
	return group;
}

struct comparison {
	const char *symbol;
	char *name, *signature;
	bool has_overload;
	size_t n_common; /* the most characters that the signature has in common with an overload's */
};

static void comparison_done(struct comparison *comparison)
{
	free(comparison->name);
	free(comparison->signature);
}

/* False if the other symbol has another name. */
static bool compare_with(struct comparison *comparison, const char *other)
{
	_cleanup_free_ char *name = demangle(other), *signature = NULL;
	size_t n_common = 0;

	if (!name || !streq(name, comparison->name))
		return false;
	if (!comparison->signature)
		comparison->signature = demangle_with_parameters(comparison->symbol);
	signature = demangle_with_parameters(other);
	if (!signature || !comparison->signature || streq(signature, comparison->signature))
		return true;
	while (signature[n_common] == comparison->signature[n_common])
		n_common++;
	comparison->has_overload = true;
	comparison->n_common = MAX(comparison->n_common, n_common);
	return true;
}

/* Up to the end of the parameter that has the first difference. */
static char *cut_signature(const struct comparison *comparison)
{
	const char *signature = comparison->signature;
	int nesting = 0;
	char *cut;

	if (!startswith(signature, comparison->name))
		return strdup(signature);
	for (size_t i = strlen(comparison->name); signature[i]; i++) {
		nesting += (strchr("(<[{", signature[i]) != NULL) - (strchr(")>]}", signature[i]) != NULL);
		if (signature[i] == ',' && nesting == 1 && i >= comparison->n_common)
			return asprintf(&cut, "%.*s, ...)", (int)i, signature) < 0 ? NULL : cut;
	}
	return strdup(signature);
}

char *namesakes_show(struct namesakes *namesakes, struct namesake_owner owner, const char *symbol,
		     struct u32_vec *ret_twins)
{
	_cleanup_(comparison_done) struct comparison comparison = { .symbol = symbol, .name = demangle(symbol) };
	struct u64_vec group = find_group(namesakes, &owner, symbol);
	size_t middle = VEC_PARTITION(entry, &group, compare_symbols(symbol_of(&owner, *entry), symbol) < 0);

	if (!comparison.name)
		return NULL;
	for (size_t i = middle; i < MIN(group.n, middle + NEIGHBOURS_MAX); i++) {
		const char *other = symbol_of(&owner, group.items[i]);

		if (streq(other, symbol) && ret_twins)
			(void)u32_vec_push(ret_twins, id_of(group.items[i]));
		if (!streq(other, symbol) && !compare_with(&comparison, other))
			break;
	}
	for (size_t i = middle; i > 0 && middle - i < NEIGHBOURS_MAX; i--)
		if (!compare_with(&comparison, symbol_of(&owner, group.items[i - 1])))
			break;
	return comparison.has_overload ? cut_signature(&comparison) : TAKE_PTR(comparison.name);
}
