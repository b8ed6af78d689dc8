const { configs } = require("@eslint/js");

const globals = (...names) => ({ globals: Object.fromEntries(names.map((name) => [name, "readonly"])) });

module.exports = [
  configs.recommended,
  { files: ["**/*.cjs"], languageOptions: globals("process") },
  { files: ["crates/server/console/**"], languageOptions: globals("Blob", "URL", "crypto", "performance", "sessionStorage", "setTimeout") },
];
