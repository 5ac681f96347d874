package syntax

type shape byte

const (
	code shape = iota
	data
	markup
	prose
)

// language is plain values, so that the table needs no work when the program starts.
type language struct {
	files           string // extensions, and names
	shape           shape
	line            string    // starts a comment
	block           [2]string // start and end one
	quotes          string    // each makes a string of one line
	long            []string  // and each of these one of many
	raw             string    // the one of those that has no escapes
	keywords, types string
	assigns         string // each makes a key of what comes before it
	inWords         string // what a name may hold beside letters and digits
	sigils          string // each starts a decorator or a directive
	prefixes        bool   // a letter may come right before a single quote
	tags            bool   // as in JSX
	anyCase         bool
	plainCapitals   bool // a capital letter does not make a type
}

const constants = "true false null nil undefined None True False NULL nullptr NaN iota"

var languages = []language{
	{
		files: ".js .mjs .cjs .jsx .ts .mts .cts .tsx .javascript .node .typescript", line: "//", block: [2]string{"/*", "*/"}, quotes: `"'`, long: []string{"`"}, sigils: "@", tags: true,
		keywords: "abstract as async await break case catch class const continue declare default delete do else enum export extends finally for from function if implements import in instanceof " +
			"interface keyof let namespace new of private protected public readonly return satisfies static super switch this throw try type typeof var void while yield",
		types: "any bigint boolean never number object string symbol unknown",
	},
	{
		files: ".go", line: "//", block: [2]string{"/*", "*/"}, quotes: `"'`, long: []string{"`"}, raw: "`", plainCapitals: true,
		keywords: "break case chan const continue default defer else fallthrough for func go goto if import interface map package range return select struct switch type var",
		types:    "any bool byte error float32 float64 int int8 int16 int32 int64 rune string uint uint8 uint16 uint32 uint64 uintptr",
	},
	{
		files: ".py .pyi .python", line: "#", quotes: `"'`, long: []string{`"""`, "'''"}, sigils: "@", prefixes: true,
		keywords: "and as assert async await break case class continue def del elif else except finally for from global if import in is lambda match nonlocal not or pass raise return self try while with yield",
		types:    "bool bytes dict float int list set str tuple",
	},
	{
		files: ".rs .rust", line: "//", block: [2]string{"/*", "*/"}, quotes: `"`,
		keywords: "as async await break const continue crate dyn else enum extern fn for if impl in let loop match mod move mut pub ref return self static struct super trait type unsafe use where while",
		types:    "bool char f32 f64 i8 i16 i32 i64 isize str u8 u16 u32 u64 usize",
	},
	{
		files: ".c .h .cc .cpp .cxx .hpp .m .cs .java .kt .kts .scala .swift .dart .php .zig .proto .prisma .gradle", line: "//", block: [2]string{"/*", "*/"}, quotes: `"'`, long: []string{`"""`}, sigils: "#@",
		keywords: "abstract async await break case catch class const continue default defer delete do else enum extends extern final finally fn for foreach fun func function guard if implements import in inline " +
			"interface let message model namespace new override package private protected public return sizeof static struct super switch template this throw throws try typedef union use using val var virtual when while",
		types: "auto bool boolean byte char double float int long short signed size_t string unsigned void",
	},
	{
		files: ".rb .rake .ruby .ex .exs gemfile rakefile", line: "#", quotes: `"'`, sigils: "@",
		keywords: "alias and begin break case class def defmodule defp do else elsif end ensure fn for if import in module next not or raise require rescue return self then unless until use when while yield",
	},
	{
		files: ".sh .bash .zsh .mk makefile", shape: data, line: "#", quotes: `"'`, inWords: "-", prefixes: true,
		keywords: "case do done elif else esac exit export fi for function if in local return set then until while",
	},
	{
		files: "dockerfile containerfile .dockerfile", shape: data, line: "#", quotes: `"'`,
		keywords: "ADD ARG AS CMD COPY ENTRYPOINT ENV EXPOSE FROM HEALTHCHECK LABEL RUN SHELL USER VOLUME WORKDIR",
	},
	{
		files: ".sql", line: "--", block: [2]string{"/*", "*/"}, quotes: `"'`, anyCase: true,
		keywords: "add alter and as begin by cascade case column commit conflict constraint create default delete distinct do drop else end exists foreign from group having if in index insert into is join " +
			"key left limit not on or order primary references returning select set table then union unique update values when where with",
		types: "bigint boolean bytea date integer int jsonb numeric real serial text timestamp timestamptz uuid varchar",
	},
	{files: ".css .scss .less", block: [2]string{"/*", "*/"}, quotes: `"'`, assigns: ":", inWords: "-", sigils: "@#", plainCapitals: true, keywords: "important"},
	{files: ".json .jsonc .json5 .jsonl .webmanifest", shape: data, line: "//", quotes: `"`, assigns: ":"},
	{files: ".yml .yaml .graphql .gql", shape: data, line: "#", quotes: `"'`, assigns: ":", inWords: "-./"},
	{files: ".toml .ini .cfg .conf .env .tf .hcl .properties .gitignore .dockerignore .npmrc", shape: data, line: "#", quotes: `"'`, long: []string{`"""`}, assigns: "=", inWords: "-."},
	{files: ".html .htm .xml .svg .vue .svelte .astro .plist", shape: markup},
	{files: ".md .mdx .markdown", shape: prose},
}
