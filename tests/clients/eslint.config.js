const globals = Object.fromEntries(["Buffer", "process", "__dirname"].map((name) => [name, "readonly"]));

module.exports = [require("@eslint/js").configs.recommended, { languageOptions: { sourceType: "commonjs", globals } }];
