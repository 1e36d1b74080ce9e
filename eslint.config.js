import js from "@eslint/js";
import {defineConfig} from "eslint/config";
import globals from "globals";

export default defineConfig(js.configs.recommended, {
  files: ["src/**/*.js"],
  languageOptions: {sourceType: "script", globals: {...globals.browser, Chart: "readonly"}},
});
